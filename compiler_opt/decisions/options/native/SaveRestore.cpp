// Has RISC-V functions share their prologues and epilogues.

#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// RISC-V's run-time library has prologues and epilogues to share.
void shareRegisterSaving(Function &F) {
  StringRef Features = F.getFnAttribute("target-features").getValueAsString();
  if (Triple(F.getParent()->getTargetTriple()).isRISCV() && !Features.empty())
    F.addFnAttr("target-features", (Features + ",+save-restore").str());
}

Kind Sharing([](Kind &K) {
  K.FinishModule = [](Module &M, TargetMachine &, PassRunner &) {
    if (request()->hasOption("save-restore"))
      for (Function &F : M)
        if (!F.isDeclaration() && !isLeftAlone(F) && !isOnTailCallCycle(F))
          shareRegisterSaving(F);
  };
});

} // namespace
} // namespace compiler_opt
