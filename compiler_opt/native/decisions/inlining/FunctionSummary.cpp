#include "FunctionSummary.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_opt {
namespace {

void countCall(const CallBase &Call, FunctionSummary &S) {
  S.memory_intrinsics += isa<MemIntrinsic>(Call);
  if (isa<IntrinsicInst>(Call))
    return;
  const Function *Target = Call.getCalledFunction();
  ++S.calls;
  S.call_arguments += Call.arg_size();
  S.defined_calls += Target && !Target->isDeclaration();
  S.throwing_calls += isa<CallInst>(Call) && !Call.doesNotThrow();
  S.noreturn_calls += Call.doesNotReturn();
  S.indirect_calls += Call.isIndirectCall();
  S.invokes += isa<InvokeInst>(Call);
}

void countInstruction(const Instruction &I, FunctionSummary &S) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (Call)
    countCall(*Call, S);
  for (const Use &Operand : Call ? Call->args() : I.operands()) {
    S.globals += isa<GlobalValue, ConstantExpr>(Operand.get());
    S.argument_uses += isa<Argument>(Operand.get());
  }
  ++S.instructions;
  S.allocas += isa<AllocaInst>(I);
  S.loads += isa<LoadInst>(I);
  S.stores += isa<StoreInst>(I);
  S.phis += isa<PHINode>(I);
  S.landing_pads += I.isEHPad();
  S.resumes += isa<ResumeInst>(I);
  S.float_operations += I.getType()->isFPOrFPVectorTy();
  S.vector_operations += I.getType()->isVectorTy();
  if (const auto *Switch = dyn_cast<SwitchInst>(&I))
    S.switch_cases += Switch->getNumCases();
  else if (I.isTerminator() && !Call)
    S.branches += I.getNumSuccessors() > 1;
}

} // namespace

AnalysisKey SummaryAnalysis::Key;

bool isInStandardLibrary(const Function &F) {
  StringRef Mangled = F.getName();
  if (!Mangled.consume_front("_Z"))
    return false;
  Mangled = Mangled.ltrim("ZNKRO");
  return Mangled.starts_with("S") || Mangled.starts_with("9__gnu_cxx");
}

FunctionSummary SummaryAnalysis::run(Function &F,
                                     FunctionAnalysisManager &FAM) {
  const TargetTransformInfo &TTI = FAM.getResult<TargetIRAnalysis>(F);
  FunctionSummary S;
  InstructionCost Size = 0;
  for (const Instruction &I : instructions(F)) {
    // Building with -g must not change a decision.
    if (I.isDebugOrPseudoInst() || I.isLifetimeStartOrEnd())
      continue;
    countInstruction(I, S);
    InstructionCost Cost =
        TTI.getInstructionCost(&I, TargetTransformInfo::TCK_CodeSize);
    Size += Cost.isValid() ? Cost : 1;
  }
  // getValue() returns an optional up to LLVM 20, and a number after.
  S.code_size = *std::optional<int64_t>(Size.getValue());
  S.blocks = F.size();
  S.arguments = F.arg_size();
  S.returns_value = !F.getReturnType()->isVoidTy();
  S.is_local = F.hasLocalLinkage();
  S.is_shared = isShared(F);
  S.is_external_copy = F.hasAvailableExternallyLinkage();
  S.is_nounwind = F.doesNotThrow();
  S.is_hinted = F.hasFnAttribute(Attribute::InlineHint);
  S.is_std = isInStandardLibrary(F);
  return S;
}

} // namespace compiler_opt
