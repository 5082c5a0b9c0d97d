// The entry point. Linked with a policy, this is the exported policy.so, which
// reads no file and no environment variable. Without one, it serves training.

#include "Advisor.h"
#include "Census.h"
#include "FunctionSummary.h"
#include "Server.h"
#include "Shape.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif
#include <cstdlib>

// Defined by the file that plugin.py generates; the size is 0 for training.
extern "C" const char CompilerOptPolicy[];
extern "C" const size_t CompilerOptPolicySize;

using namespace llvm;

namespace compiler_opt {
namespace {

// The advisor factory is not given one. ThinLTO runs a pipeline per thread.
thread_local ModuleAnalysisManager *CurrentMAM = nullptr;

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext Context) {
  if (CompilerOptPolicySize) {
    static const Request Baked =
        Request::parse({CompilerOptPolicy, CompilerOptPolicySize});
    return makeAdvisor(Baked, nullptr, M, *CurrentMAM, FAM, Params, Context);
  }
  if (ServedCompile *C = serve()) {
    if (C->R.has(Request::LogShapes) && C->Output.FirstBodies.empty())
      logBodies(M, FAM, C->Output, C->Output.FirstBodies);
    return makeAdvisor(C->R, &C->Output, M, *CurrentMAM, FAM, Params, Context);
  }
  return new DefaultInlineAdvisor(M, FAM, Params, Context);
}

/// Runs when inlining is over, before the passes that prepare for code
/// generation.
struct ReportPass : PassInfoMixin<ReportPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &MAM) {
    ServedCompile *C = servedCompile();
    if (!C)
      return PreservedAnalyses::all();
    bool WantsCensus = C->R.has(Request::LogFunctions);
    bool WantsShapes = C->R.has(Request::LogShapes);
    // Dropping available_externally bodies has left functions unused.
    if (WantsCensus || WantsShapes)
      MAM.invalidate(M, GlobalDCEPass().run(M, MAM));
    if (WantsShapes)
      logBodies(
          M, MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager(),
          C->Output, C->Output.LastBodies);
    if (WantsCensus)
      takeCensus(M, C->R, C->Output);
    C->writeLog();
    if (C->R.has(Request::SkipCodeGeneration))
      std::_Exit(0);
    return WantsCensus ? PreservedAnalyses::none() : PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

void registerCallbacks(PassBuilder &Builder) {
  Builder.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
    CurrentMAM = &MAM;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
  Builder.registerAnalysisRegistrationCallback(
      [](FunctionAnalysisManager &FAM) {
        FAM.registerPass([] { return SummaryAnalysis(); });
      });
  if (!CompilerOptPolicySize)
    Builder.registerOptimizerEarlyEPCallback(
        [](ModulePassManager &Passes, auto...) {
          Passes.addPass(ReportPass());
        });
}

} // namespace
} // namespace compiler_opt

extern "C" __attribute__((visibility("default"))) PassPluginLibraryInfo
llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "compiler-opt", LLVM_VERSION_STRING,
          compiler_opt::registerCallbacks};
}
