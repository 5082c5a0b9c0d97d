// Keeps LLVM's later passes from breaking a RISC-V function that ends in a jump
// to __riscv_restore_N. That may come from `save-restore`, or from the build's
// own -msave-restore, where any rule can bring about the same shapes.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "Server.h"
#include "SharedRoutines.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char Restores[] = "__riscv_restore_";

/// LLVM does not say that the routine writes the saved registers, so they seem
/// live before it. When it merges two such exits, it then declares them
/// undefined before a branch that may read one, and drops what set that one.
void defineRestoredRegisters(MachineFunction &MF) {
  const MachineFrameInfo &Frame = MF.getFrameInfo();
  for (MachineBasicBlock &Block : MF)
    if (MachineInstr *Jump = findJumpToRoutine(Block, Restores))
      for (const CalleeSavedInfo &Saved : Frame.getCalleeSavedInfo())
        // The function loads the others itself.
        if (Frame.isFixedObjectIndex(Saved.getFrameIdx()))
          Jump->addRegisterDefined(Saved.getReg());
}

void keepCallsOutOfRestores(MachineFunction &MF) {
  keepCallsOutOfSharedRoutines(MF, Restores);
}

template <void Guard(MachineFunction &)>
struct GuardRestores : MachineFunctionPass {
  static inline char ID;
  GuardRestores() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Guard shared epilogues"; }
  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!request()->hasPolicy())
      return false;
    Guard(MF);
    return true;
  }
};

RegisterTargetPassConfigCallback AddGuards([](TargetMachine &TM,
                                              PassManagerBase &,
                                              TargetPassConfig *Config) {
  if (!TM.getTargetTriple().isRISCV() || !request())
    return;
  Config->insertPass(&PrologEpilogCodeInserterID,
                     new GuardRestores<defineRestoredRegisters>);
  Config->insertPass(&FuncletLayoutID,
                     new GuardRestores<keepCallsOutOfRestores>);
});

} // namespace
} // namespace compiler_opt
#endif
