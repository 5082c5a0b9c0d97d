// The entry point. Linked with a policy, this is the exported policy.so, which
// reads no environment variable, and no file but a link's own scripts. Without
// one, it serves training.

#include "BuildContext.h"
#include "Keys.h"
#include "Pipeline.h"
#include "Server.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

// A plugin is not given the target machine, and PassBuilder has no accessor. An
// explicit instantiation may name a private member, and fails to compile if
// that member goes.
TargetMachine *targetOf(PassBuilder &Builder);
template <TargetMachine *PassBuilder::*Member> struct TargetAccess {
  friend TargetMachine *targetOf(PassBuilder &Builder) {
    return Builder.*Member;
  }
};
template struct TargetAccess<&PassBuilder::TM>;

void tagModule(Module &M) {
  tagFile(M);
  LLVMContext &Context = M.getContext();
  // This changes the module's hash, so a ThinLTO cache misses when the policy
  // has changed.
  if (StringRef Digest = request()->Digest; !Digest.empty())
    M.getOrInsertNamedMetadata("compiler_opt.policy")
        ->addOperand(MDNode::get(Context, MDString::get(Context, Digest)));
}

void registerCallbacks(PassBuilder &Builder) {
  // The request is read for this target.
  noteMachine(targetOf(Builder));
  if (!request())
    return;
  for (const Kind *K : Kind::all())
    if (K->Attach)
      K->Attach(Builder);

  struct PipelineFacts {
    bool HasStarted = false, IsCompile = false, IsPreLink = false;
  };
  auto Facts = std::make_shared<PipelineFacts>();
  // LLVM 19 gives no phase, but clang marks the modules that it writes for a
  // link.
  auto IsMarkedForLink = [=](const Module &M) {
    return LLVM_VERSION_MAJOR < 20 && Facts->IsCompile && !isServing() &&
           M.getModuleFlag("EnableSplitLTOUnit");
  };
  // A link has no such start, unless it was given a pipeline of its own.
  Builder.registerPipelineStartEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(Step([=](Module &M, ModuleAnalysisManager &) {
          Facts->HasStarted = true;
          Facts->IsCompile = M.getModuleIdentifier() != "ld-temp.o";
          if (Facts->IsCompile)
            tagModule(M);
          start(M, Facts->IsCompile ? Stage::Compile : Stage::MergedLink,
                Facts->IsPreLink || IsMarkedForLink(M));
        }));
      });
  Builder.registerPipelineEarlySimplificationEPCallback(
      [=](ModulePassManager &Passes, auto...) {
        Passes.addPass(Step([=](Module &M, ModuleAnalysisManager &) {
          if (!Facts->HasStarted)
            start(M, Stage::ThinLink, /*IsPreLink=*/false);
        }));
      });
  Builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(Step([](Module &M, ModuleAnalysisManager &) {
          start(M, Stage::MergedLink, /*IsPreLink=*/false);
        }));
      });

  auto Finish = [TM = targetOf(Builder)](Module &M, ModuleAnalysisManager &MAM,
                                         bool IsPreLink, bool IsMerged) {
    // Our own passes do not keep the compiler's analyses up to date.
    if (!IsPreLink && (request()->hasRules() || isServing()))
      MAM.invalidate(M, PreservedAnalyses::none());
    finish(M, TM, IsPreLink, IsMerged);
  };
  Builder.registerOptimizerLastEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel, auto... Phase) {
        // The whole pipeline is built before any of it runs.
        bool IsPreLink = (isPreLink(Phase) || ...);
        Facts->IsPreLink |= IsPreLink;
        Passes.addPass(Step([=](Module &M, ModuleAnalysisManager &MAM) {
          Finish(M, MAM, IsPreLink || IsMarkedForLink(M), /*IsMerged=*/false);
        }));
      });
  Builder.registerFullLinkTimeOptimizationLastEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(Step([=](Module &M, ModuleAnalysisManager &MAM) {
          Finish(M, MAM, /*IsPreLink=*/false, /*IsMerged=*/true);
        }));
      });
}

} // namespace
} // namespace compiler_opt

extern "C" __attribute__((visibility("default"))) PassPluginLibraryInfo
llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "compiler-opt", LLVM_VERSION_STRING,
          compiler_opt::registerCallbacks};
}
