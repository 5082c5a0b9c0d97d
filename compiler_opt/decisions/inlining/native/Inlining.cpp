// Installs the advisor in the compiler.

#include "Advisor.h"
#include "FunctionSummary.h"
#include "Ir2NativeFeatures.h"
#include "Pipeline.h"
#include "Server.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include <cstdlib>

using namespace llvm;

namespace compiler_opt {
namespace {

// The advisor factory is not given one. ThinLTO runs a pipeline per thread.
thread_local ModuleAnalysisManager *CurrentMAM = nullptr;

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext Context) {
  serve();
  if (!request())
    return new DefaultInlineAdvisor(M, FAM, Params, Context);
  if (hasMode(*request(), Mode::LogEstimatorFeatures))
    logBodies(M, FAM, *output(), "ir2native.first");
  return makeAdvisor(*request(), output(), M, *CurrentMAM, FAM, Params,
                     Context);
}

void afterInlining(Module &M, ModuleAnalysisManager &MAM) {
  if (!output() || !hasMode(*request(), Mode::LogEstimatorFeatures))
    return;
  // Dropping available_externally bodies has left functions unused.
  MAM.invalidate(M, GlobalDCEPass().run(M, MAM));
  logBodies(M,
            MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager(),
            *output(), "ir2native.last");
  if (hasMode(*request(), Mode::SkipCodeGeneration)) {
    writeLog();
    std::_Exit(0);
  }
}

RegisterKind Inlining([](PassBuilder &Builder) {
  Builder.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
    CurrentMAM = &MAM;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
  Builder.registerAnalysisRegistrationCallback(
      [](FunctionAnalysisManager &FAM) {
        FAM.registerPass([] { return SummaryAnalysis(); });
      });
  Builder.registerOptimizerEarlyEPCallback(
      [](ModulePassManager &Passes, auto...) {
        Passes.addPass(Step(afterInlining));
      });
});

} // namespace
} // namespace compiler_opt
