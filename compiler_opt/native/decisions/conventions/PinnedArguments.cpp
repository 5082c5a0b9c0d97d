// A calling convention for local functions: one pointer is passed in a register
// that calls preserve. A context that is handed from function to function then
// stays there, and nobody copies it or saves it.
//
// LLVM passes Swift's `self` in just this way, and knows what that means for
// prologues and tail calls. So a pin is that attribute.

#include "Guards.h"
#include "PinChoice.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char PinOption[] = "pin-arguments";
/// As a flag of the module, it reaches the copies in trials.
constexpr char PinFlag[] = "compiler_opt.pins";
/// The choice takes time as the square of a function's calls.
constexpr size_t MaxCallsWithPins = 2000;

bool passesPin(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  return Call && Call->getAttributes().hasAttrSomewhere(Attribute::SwiftSelf);
}

bool mayHandlePins(const Function &F, const TargetMachine &TM) {
  if (F.isDeclaration() || isLeftAlone(F) || !needsNoGuards(F) ||
      F.hasFnAttribute("split-stack") || F.hasGC())
    return false;
  size_t Calls = 0;
  for (const Instruction &I : instructions(F))
    if (const auto *Call = dyn_cast<CallBase>(&I))
      if (Call->isMustTailCall() || ++Calls > MaxCallsWithPins)
        return false;
  // Thumb-1's prologues and multiple loads overwrite low registers that they
  // take to be free.
  return !TM.getTargetTriple().isThumb() ||
         TM.getSubtargetImpl(F)->checkFeatures("+thumb-mode,+thumb2");
}

std::vector<Argument *> offerPins(Module &M, const TargetMachine &TM) {
  DenseSet<const Function *> Able;
  for (const Function &F : M)
    if (mayHandlePins(F, TM))
      Able.insert(&F);
  std::vector<Argument *> Offered;
  for (Function &F : M) {
    F.removeDeadConstantUsers();
    auto IsPlainCall = [&](const Use &U) {
      const auto *Call = dyn_cast<CallBase>(U.getUser());
      return Call && Call->isCallee(&U) && Call->getCalledFunction() &&
             Call->getCallingConv() == F.getCallingConv() &&
             Able.contains(Call->getFunction());
    };
    // A call that pins another value is never a tail call.
    if (!Able.contains(&F) || !F.hasLocalLinkage() || isNamedInAssembly(F) ||
        isOnTailCallCycle(F) || !all_of(F.uses(), IsPlainCall))
      continue;
    for (Argument &Parameter : F.args())
      if (Parameter.getType() == PointerType::getUnqual(M.getContext()) &&
          !Parameter.hasPointeeInMemoryValueAttr() &&
          !Parameter.hasInRegAttr() && !Parameter.hasNestAttr() &&
          !Parameter.hasSwiftErrorAttr())
        Offered.push_back(&Parameter);
  }
  return Offered;
}

void pin(Argument &Parameter) {
  Function &F = *Parameter.getParent();
  Parameter.addAttr(Attribute::SwiftSelf);
  for (User *Call : F.users())
    cast<CallBase>(Call)->addParamAttr(Parameter.getArgNo(),
                                       Attribute::SwiftSelf);
#if LLVM_VERSION_MAJOR >= 21
  // A debugger must not call it in the usual way.
  if (DISubprogram *Info = F.getSubprogram(); Info && Info->getType())
    Info->replaceType(MDNode::replaceWithPermanent(
        Info->getType()->cloneWithCC(dwarf::DW_CC_nocall)));
#endif
}

void pinArguments(Module &M, TargetMachine &TM, PassRunner &) {
  const Triple &Target = TM.getTargetTriple();
  bool IsKnown = (Target.getArch() == Triple::x86_64 && !Target.isX32()) ||
                 Target.getArch() == Triple::aarch64 || Target.isThumb();
  auto HasOwnSelf = [](const Function &F) {
    return F.getAttributes().hasAttrSomewhere(Attribute::SwiftSelf) ||
           any_of(instructions(F), passesPin);
  };
  if (LLVM_VERSION_MAJOR < 21 || !request()->hasOption(PinOption) || !IsKnown ||
      !mayCallRoutines(M, TM) || any_of(M, HasOwnSelf))
    return;
  for (Argument *Parameter : choosePins(M, offerPins(M, TM)))
    pin(*Parameter);
  if (Target.isThumb() && !M.getModuleFlag(PinFlag))
    M.addModuleFlag(Module::Max, PinFlag, 1);
}

#if LLVM_VERSION_MAJOR >= 21

/// Thumb's `self` is in r10, which no short instruction can load through. This
/// runs as instructions have been selected, when a register of the machine
/// stands only where a convention asks for it.
struct MovePins : MachineFunctionPass {
  static inline char ID;
  MovePins() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Move pinned arguments"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    const Function &F = MF.getFunction();
    if (!F.getParent()->getModuleFlag(PinFlag) ||
        !(F.getAttributes().hasAttrSomewhere(Attribute::SwiftSelf) ||
          any_of(instructions(F), passesPin)))
      return false;
    MachineRegisterInfo &MRI = MF.getRegInfo();
    const TargetRegisterInfo &TRI = *MRI.getTargetRegisterInfo();
    auto Named = [&](StringRef Name) {
      return MCRegister(*find_if(seq(1u, TRI.getNumRegs()), [&](unsigned Each) {
        return TRI.getName(Each) == Name;
      }));
    };
    // Frames may need r4, r6 and r7.
    MCRegister Old = Named("R10"), New = Named("R5");
    MRI.replaceRegWith(Old, New);
    if (MF.front().isLiveIn(Old)) {
      MF.front().removeLiveIn(Old);
      MF.front().addLiveIn(New);
    }
    // LLVM has no way to edit these two lists.
    for (const auto &[Register, Copy] : MRI.liveins())
      if (Register == Old)
        const_cast<MCRegister &>(Register) = New;
    for (const auto &[Call, Info] : MF.getCallSitesInfo())
      for (const MachineFunction::ArgRegPair &Given : Info.ArgRegPairs)
        if (Given.Reg == Old)
          const_cast<Register &>(Given.Reg) = New;
    return true;
  }
};

/// A function that only reads its pin does not save it. Later passes take a
/// register for theirs after its last use, as the base of a short store does.
struct KeepPinsLive : MachineFunctionPass {
  static inline char ID;
  KeepPinsLive() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Keep pinned arguments"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getFunction().getParent()->getModuleFlag(PinFlag))
      return false;
    BitVector Unsaved = MF.getFrameInfo().getPristineRegs(MF);
    for (unsigned Register : Unsaved.set_bits())
      MF.getRegInfo().clearKillFlags(Register);
    return true;
  }
};

RegisterTargetPassConfigCallback AddPinMoving([](TargetMachine &TM,
                                                 PassManagerBase &,
                                                 TargetPassConfig *Config) {
  if (!TM.getTargetTriple().isThumb())
    return;
  Config->insertPass(&FinalizeISelID, new MovePins);
  Config->insertPass(&ExpandPostRAPseudosID, new KeepPinsLive);
});
#endif

Kind Pinning([](Kind &K) {
  K.FinishModule = pinArguments;
  // Functions that are pinned differently are no longer alike.
  K.Turn = 2;
  K.OptionFromLLVM21 = PinOption;
});

} // namespace
} // namespace compiler_opt
