// Installs the advisor in the compiler.

#include "Advisor.h"
#include "FunctionSummary.h"
#include "Ir2NativeFeatures.h"
#include "Pipeline.h"
#include "Server.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// The advisor factory is not given the module's manager. Every pipeline
// registers that just before the function's, and ThinLTO runs a pipeline per
// thread.
thread_local ModuleAnalysisManager *NewestMAM = nullptr;
thread_local DenseMap<FunctionAnalysisManager *, ModuleAnalysisManager *>
    ModuleManagers;

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext Context) {
  if (!startSteering(M, isPreLink(Context.LTOPhase)))
    return new DefaultInlineAdvisor(M, FAM, Params, Context);
  if (output() && request()->has(InlinerFlag::LogEstimatorFeatures))
    logBodies(M, FAM, *output(), tables::Ir2NativeFirst);
  return makeAdvisor(*request(), output(), M, *ModuleManagers[&FAM], FAM,
                     Params, Context);
}

void afterInlining(Module &M, ModuleAnalysisManager &MAM) {
  if (!output() || !request()->has(InlinerFlag::LogEstimatorFeatures))
    return;
  // Dropping available_externally bodies has left functions unused.
  MAM.invalidate(M, GlobalDCEPass().run(M, MAM));
  logBodies(M,
            MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager(),
            *output(), tables::Ir2NativeLast);
  if (request()->has(InlinerFlag::SkipCodeGeneration))
    writeLogAndExit(M);
}

void attachInlining(PassBuilder &Builder) {
  // A baseline is only reported on, and keeps LLVM's own advisor.
  if (!request()->Inlining.Flags && !isServing())
    return;
  Builder.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
    NewestMAM = &MAM;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
  Builder.registerAnalysisRegistrationCallback(
      [](FunctionAnalysisManager &FAM) {
        ModuleManagers[&FAM] = NewestMAM;
        FAM.registerPass([] { return SummaryAnalysis(); });
      });
  Builder.registerOptimizerEarlyEPCallback(
      [](ModulePassManager &Passes, auto...) {
        Passes.addPass(Step(afterInlining));
      });
}

Kind Inlining([](Kind &K) { K.Attach = attachInlining; });

} // namespace
} // namespace compiler_opt
