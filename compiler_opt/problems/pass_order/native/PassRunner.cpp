#include "PassRunner.h"

using namespace llvm;

namespace compiler_opt {

PassRunner::PassRunner(TargetMachine *Machine, Module &M)
    : M(M),
      Builder(Machine, PipelineTuningOptions(), std::nullopt, &Callbacks) {
  OptNone.registerCallbacks(Callbacks);
  Builder.registerLoopAnalyses(Loops);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerCGSCCAnalyses(SCCs);
  Builder.registerModuleAnalyses(Modules);
  Builder.crossRegisterProxies(Loops, Functions, SCCs, Modules);
}

Error PassRunner::run(StringRef Pipeline) {
  ModulePassManager Passes;
  if (Error E = Builder.parsePassPipeline(Passes, Pipeline))
    return E;
  Passes.run(M, Modules);
  return Error::success();
}

} // namespace compiler_opt
