#include "Ordinary.h"
#include "BuildContext.h"
#include "Server.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Thumb-1 and i386 have this many registers to spare under any choice.
constexpr unsigned MaxAssemblyOperands = 3;

const InlineAsm *assemblyOf(const CallBase &Call) {
  return dyn_cast<InlineAsm>(Call.getCalledOperand());
}

bool isOrdinaryAssembly(const InlineAsm &Assembly) {
  unsigned Operands = 0;
  for (const InlineAsm::ConstraintInfo &Each : Assembly.ParseConstraints()) {
    Operands += Each.Type != InlineAsm::isClobber;
    for (StringRef Code : Each.Codes)
      if (Code.starts_with("{") &&
          !is_contained({"{memory}", "{cc}", "{dirflag}", "{fpsr}", "{flags}"},
                        Code))
        return false;
  }
  // A mnemonic and its operands, with no label and no directive.
  static const Regex Statement(
      "^[[:space:]]*([a-z][a-z0-9_.]*([[:space:]]"
      "([]a-z0-9_,#$%+()[[:space:]-]|\\$\\{[0-9]+:[a-z]\\})*)?)?$",
      Regex::IgnoreCase);
  // The stack, the return address and the program counter, by any name.
  static const Regex Positional(
      "(^|[^a-z0-9_$])(w?sp|[mp]sp|lr|pc|fp|ra|[er]?[sbi]p|[xw](1|2|8|29|30)|"
      "s0|r(7|11|13|14|15)|call[lq]?|blx?|blr|jalr?|adr|auipc|push[a-z]*|"
      "pop[flq]*)([^a-z0-9_]|$)",
      Regex::IgnoreCase);
  SmallVector<StringRef> Statements;
  SplitString(Assembly.getAsmString(), Statements, "\n;");
  return Operands <= MaxAssemblyOperands &&
         all_of(Statements, [](StringRef Text) {
           return Statement.match(Text) && !Positional.match(Text);
         });
}

bool isOrdinaryCall(const CallBase &Call) {
  if (const InlineAsm *Assembly = assemblyOf(Call))
    return !isa<CallBrInst>(Call) && isOrdinaryAssembly(*Assembly);
  switch (Call.getIntrinsicID()) {
  case Intrinsic::returnaddress:
  case Intrinsic::addressofreturnaddress:
  case Intrinsic::frameaddress:
  case Intrinsic::sponentry:
  case Intrinsic::read_register:
  case Intrinsic::read_volatile_register:
  case Intrinsic::write_register:
  case Intrinsic::localescape:
  case Intrinsic::eh_dwarf_cfa:
  case Intrinsic::eh_unwind_init:
  case Intrinsic::eh_return_i32:
  case Intrinsic::eh_return_i64:
  case Intrinsic::eh_sjlj_setjmp:
  case Intrinsic::eh_sjlj_longjmp:
    return false;
  default:
    return true;
  }
}

/// A letter that means a register or memory on every target takes any value.
bool lacksImmediate(const CallBase &Call, const InlineAsm &Assembly) {
  unsigned Next = 0;
  for (const InlineAsm::ConstraintInfo &Each : Assembly.ParseConstraints()) {
    if (!Each.hasArg())
      continue;
    bool IsConstant = isa<Constant>(Call.getArgOperand(Next++));
    auto TakesAny = [](StringRef Code) {
      return Code.starts_with("{") || isDigit(Code.front()) ||
             (Code.size() == 1 && StringRef("rlmgqxwfabcd").contains(Code));
    };
    if (!IsConstant && !Each.isIndirect && none_of(Each.Codes, TakesAny))
      return true;
  }
  return false;
}

/// The C++ library is right whether or not it is inlined.
bool isOfStandardLibrary(const Function &F) {
  static const Regex Name("^(_ZN?K?(S[tabsiod]|9__gnu_cxx)|__cxa_)");
  return Name.match(F.getName());
}

bool reachesBranch(const Value &V, unsigned Steps) {
  return Steps && any_of(V.users(), [&](const User *U) {
           const auto *I = dyn_cast<Instruction>(U);
           if (I && I->isTerminator() && !isa<CallBase>(I))
             return I->getNumSuccessors() > 1;
           return isa<CmpInst, CastInst, BinaryOperator, SelectInst>(U) &&
                  reachesBranch(*U, Steps - 1);
         });
}

/// Whether F branches on a parameter that every call may make a constant. By a
/// link, the compiles have passed on what their own wrappers were given.
bool foldsWhenInlined(const Function &F) {
  constexpr unsigned Steps = 5;
  return F.isDiscardableIfUnused() && !F.hasAddressTaken() &&
         any_of(F.args(), [&](const Argument &Parameter) {
           return reachesBranch(Parameter, Steps) &&
                  all_of(F.users(), [&](const User *U) {
                    const auto *Call = dyn_cast<CallBase>(U);
                    if (!Call || Parameter.getArgNo() >= Call->arg_size())
                      return true;
                    const Value *Given =
                        Call->getArgOperand(Parameter.getArgNo());
                    return isa<Constant>(Given) ||
                           (stage() == Stage::Compile &&
                            Given->getType()->isIntegerTy() &&
                            (isa<CallBase>(Given) ||
                             Call->getCaller()->isDiscardableIfUnused()));
                  });
         });
}

} // namespace

bool hasOrdinaryEntry(const Function &F) {
  static constexpr StringRef Marks[] = {"interrupt",
                                        "no_caller_saved_registers",
                                        "split-stack",
                                        "no_callee_saved_registers",
                                        "aarch64_new_za",
                                        "cmse_nonsecure_entry",
                                        "aarch64_new_zt0",
                                        "aarch64_pstate_sm_body",
                                        "aarch64_pstate_sm_compatible",
                                        "aarch64_pstate_sm_enabled"};
  return is_contained({CallingConv::C, CallingConv::Fast,
                       CallingConv::ARM_AAPCS, CallingConv::ARM_AAPCS_VFP},
                      F.getCallingConv()) &&
         !F.hasFnAttribute(Attribute::Naked) && !F.hasGC() &&
         none_of(Marks, [&](StringRef Mark) { return F.hasFnAttribute(Mark); });
}

bool hasOrdinaryBody(const Function &F) {
  return all_of(instructions(F), [](const Instruction &I) {
    return !isa<CallBase>(I) || isOrdinaryCall(cast<CallBase>(I));
  });
}

bool needsConstants(const Function &F) {
  return any_of(instructions(F), [&](const Instruction &I) {
    const auto *Call = dyn_cast<CallBase>(&I);
    if (!Call)
      return false;
    if (const InlineAsm *Assembly = assemblyOf(*Call))
      return lacksImmediate(*Call, *Assembly);
    if (Call->getIntrinsicID() == Intrinsic::is_constant)
      return !isOfStandardLibrary(F);
    return Call->hasFnAttr("dontcall-error") ||
           Call->hasFnAttr("dontcall-warn");
  });
}

bool mayCallRuntime(const Function &F) {
  const Module &M = *F.getParent();
  Triple Target(M.getTargetTriple());
  StringRef Features = F.getFnAttribute("target-features").getValueAsString();
  bool Divides = Target.isX86() || Target.isAArch64() ||
                 Features.contains("+hwdiv") || Features.contains("+m,");
  return any_of(instructions(F), [&](const Instruction &I) {
    if (I.isIntDivRem())
      return !Divides || I.getType()->getScalarSizeInBits() >
                             M.getDataLayout().getPointerSizeInBits();
    if (const auto *Memory = dyn_cast<MemIntrinsic>(&I))
      return !isa<Constant>(Memory->getLength());
    return isa<BinaryOperator, CmpInst, CastInst>(I) &&
           (I.getType()->isFPOrFPVectorTy() ||
            I.getOperand(0)->getType()->isFPOrFPVectorTy());
  });
}

bool mayBeLinkAssertion(const Function &Declaration) {
  // Most are bare, and their conditions come in every shape. In a link, all the
  // program would count as their suppliers, and the compiles have removed them.
  bool IsBare = stage() == Stage::Compile &&
                Declaration.getReturnType()->isVoidTy() &&
                Declaration.arg_empty();
  return !Declaration.isIntrinsic() && !Declaration.use_empty() &&
         !isOfStandardLibrary(Declaration) &&
         all_of(Declaration.users(), [&](const User *U) {
           const auto *Call = dyn_cast<CallBase>(U);
           return Call && !Call->getParent()->isEntryBlock() &&
                  (IsBare || foldsWhenInlined(*Call->getCaller()));
         });
}

bool mayLackDefinition(const Function &F) {
  // In C++ it is an extern template, which has to be instantiated somewhere.
  if (!F.hasAvailableExternallyLinkage() || F.getName().starts_with("_Z"))
    return false;
  // ThinLTO's imports look the same, and its compiles have inlined as LLVM
  // does. A corpus may hold its modules too.
  bool IsFromLink = stage() == Stage::Compile &&
                    F.getParent()->getModuleFlag("EnableSplitLTOUnit") &&
                    !request()->hasOption("steer-compiles");
  return stage() != Stage::ThinLink && !IsFromLink;
}

bool isOrdinaryEdge(const Function &Caller, const Function &Callee) {
  constexpr StringRef Traced = "instrument-function-entry-inlined";
  bool IsPreemptible = Callee.hasExternalLinkage() && !Callee.isDSOLocal();
  return !IsPreemptible &&
         Caller.hasStackProtectorFnAttr() == Callee.hasStackProtectorFnAttr() &&
         Caller.hasFnAttribute(Traced) == Callee.hasFnAttribute(Traced);
}

/// RISC-V's does not see the call behind a check of -fsanitize=kcfi, and so
/// lets it overwrite the register that the outlined code returns by.
void guardAgainstOutliner(Module &M) {
  if (Triple(M.getTargetTriple()).isRISCV() && M.getModuleFlag("kcfi"))
    for (Function &F : M)
      if (any_of(instructions(F), [](const Instruction &I) {
            const auto *Call = dyn_cast<CallBase>(&I);
            return Call && Call->getOperandBundle(LLVMContext::OB_kcfi);
          }))
        F.addFnAttr("nooutline");
}

} // namespace compiler_opt
