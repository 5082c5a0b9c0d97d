// LLVM makes the routines weak and visible, with a copy in each object. A
// library would export them, and call them through its PLT.

#include "SharedPrologues.h"
#include "Server.h"
#if __has_include("llvm/Target/RegisterTargetPassConfigCallback.h")
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

struct HideRoutines : MachineFunctionPass {
  static char ID;
  HideRoutines() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Hide shared prologues"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Function &F = MF.getFunction();
    if (!F.hasLinkOnceODRLinkage() ||
        !F.getName().starts_with("OUTLINED_FUNCTION_"))
      return false;
    F.setVisibility(GlobalValue::HiddenVisibility);
    if (MF.getTarget().getTargetTriple().supportsCOMDAT())
      F.setComdat(F.getParent()->getOrInsertComdat(F.getName()));
    return true;
  }
};
char HideRoutines::ID;

RegisterTargetPassConfigCallback
    AddHiding([](TargetMachine &, PassManagerBase &, TargetPassConfig *Config) {
      const Request *R = firstRequest();
      if (R && (R->hasOption(SharedProloguesOption) ||
                is_contained(R->presetSettings(), SharedProloguesOption)))
        Config->insertPass(&FuncletLayoutID, new HideRoutines);
    });

} // namespace

bool canSharePrologues() { return true; }

} // namespace compiler_opt
#else
bool compiler_opt::canSharePrologues() { return false; }
#endif
