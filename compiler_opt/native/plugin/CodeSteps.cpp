#include "CodeSteps.h"
#include "Batches.h"
#include "CodeGeneration.h"
#include "Pipeline.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {

#if LLVM_VERSION_MAJOR >= 21
static RegisterTargetPassConfigCallback AddCodeSteps(
    [](TargetMachine &, PassManagerBase &, TargetPassConfig *Config) {
      if (!request() || isInTrial())
        return;
      CodeSteps Steps{*Config, {}};
      for (const Kind *K : Kind::all())
        if (K->AddSteps && firstRequest()->hasOption(K->OptionFromLLVM21))
          K->AddSteps(Steps);
      // What a search found is worth the memory.
      for (auto &[Pass, Own] : Steps.After)
        insertSteps(*Config, Pass, std::move(Own),
                    /*SparesMemory=*/!firstRequest()->HasOwnRules);
    });
#endif

std::vector<MachineFunction *> HeldCode::functions() const {
  std::vector<MachineFunction *> Functions;
  for (Function &F : M)
    if (MachineFunction *MF = MMI.getMachineFunction(F);
        MF && !MF->empty() && &F != Later)
      Functions.push_back(MF);
  return Functions;
}

const Triple &CodeSteps::target() const {
  return Config.getTM<TargetMachine>().getTargetTriple();
}

void CodeSteps::add(AnalysisID Pass, StringRef Attribute, CodeStep Step) {
  if (Pass)
    After[Pass].push_back([=](const HeldCode &Code) {
      if (any_of(Code.M, [&](auto &F) { return F.hasFnAttribute(Attribute); }))
        Step(Code);
    });
}

} // namespace compiler_opt
