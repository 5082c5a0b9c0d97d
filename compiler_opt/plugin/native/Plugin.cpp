// The entry point. Linked with a policy, this is the exported policy.so, which
// reads no file and no environment variable. Without one, it serves training.

#include "Measure.h"
#include "Pipeline.h"
#include "Server.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

/// Runs after every pass that changes a function's IR, so that a fingerprint
/// stands for just what code is generated from.
void report(Module &M, ModuleAnalysisManager &MAM) {
  if (!output())
    return;
  if (request()->has("known")) {
    GlobalDCEPass().run(M, MAM);
    prepareToMeasure(M, *request(), *output());
    MAM.invalidate(M, PreservedAnalyses::none());
  }
  writeLog();
}

void registerCallbacks(PassBuilder &Builder) {
  for (RegisterKind::Callback Attach : RegisterKind::all())
    Attach(Builder);
  Builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &Passes, auto...) { Passes.addPass(Step(report)); });
}

} // namespace
} // namespace compiler_opt

extern "C" __attribute__((visibility("default"))) PassPluginLibraryInfo
llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "compiler-opt", LLVM_VERSION_STRING,
          compiler_opt::registerCallbacks};
}
