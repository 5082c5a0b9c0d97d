// What Thumb-2's code generator needs in order to pass a pin in a low register.

#include "Pins.h"
#if LLVM_VERSION_MAJOR >= 21
#include "MachineNames.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// Thumb's `self` is in r10, which no short instruction can load through. This
/// runs as instructions have been selected, when a register of the machine
/// stands only where a convention asks for it.
struct MovePins : MachineFunctionPass {
  static inline char ID;
  MovePins() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Move pinned arguments"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    const Function &F = MF.getFunction();
    if (!F.getParent()->getModuleFlag(PinFlag) || !handlesPins(F))
      return false;
    MachineRegisterInfo &MRI = MF.getRegInfo();
    const TargetRegisterInfo &TRI = *MRI.getTargetRegisterInfo();
    // Frames may need r4, r6 and r7.
    MCRegister Old = registerNamed(TRI, "R10"), New = registerNamed(TRI, "R5");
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

} // namespace
} // namespace compiler_opt
#endif
