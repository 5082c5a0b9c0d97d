// The entry point. Linked with a policy, this is the exported policy.so, which
// reads no file and no environment variable. Without one, it serves training.

#include "Circumstances.h"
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

/// Notes each local function's file, which a link would forget.
void tagModule(Module &M) {
  LLVMContext &Context = M.getContext();
  auto Node = [&](StringRef Text) {
    return MDNode::get(Context, MDString::get(Context, Text));
  };
  MDNode *File = Node(sys::path::filename(M.getSourceFileName()));
  for (Function &F : M)
    if (request()->has("named") && F.hasLocalLinkage() && !F.isDeclaration() &&
        !F.getMetadata(FileTag))
      F.setMetadata(FileTag, File);
  // This changes the module's hash, so a ThinLTO cache misses when the policy
  // has changed.
  for (StringRef Digest : request()->words("digest"))
    M.getOrInsertNamedMetadata("compiler_opt.policy")->addOperand(Node(Digest));
}

void registerCallbacks(PassBuilder &Builder) {
  // The request is read for this target.
  noteMachine(targetOf(Builder));
  if (!request())
    return;
  for (const Kind *K : Kind::all())
    if (K->Attach)
      K->Attach(Builder);

  // A link has no such start, unless it was given a pipeline of its own.
  auto IsCompile = std::make_shared<bool>(false);
  Builder.registerPipelineStartEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(Step([=](Module &M, ModuleAnalysisManager &) {
          *IsCompile = M.getModuleIdentifier() != "ld-temp.o";
          if (*IsCompile)
            tagModule(M);
          start(M, *IsCompile ? Stage::Compile : Stage::MergedLink);
        }));
      });
  Builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(Step([](Module &M, ModuleAnalysisManager &) {
          start(M, Stage::MergedLink);
        }));
      });

  auto Finish = [TM = targetOf(Builder)](Module &M, ModuleAnalysisManager &MAM,
                                         bool IsPreLink, bool IsMerged) {
    // Our own passes do not keep the compiler's analyses up to date.
    if (request()->hasRules() || isServing())
      MAM.invalidate(M, PreservedAnalyses::none());
    finish(M, TM, IsPreLink, IsMerged);
  };
  Builder.registerOptimizerLastEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel, auto... Phase) {
        Passes.addPass(Step([=](Module &M, ModuleAnalysisManager &MAM) {
          bool IsPreLink = (isPreLink(Phase) || ...);
          // LLVM 19 gives no phase, but clang marks the modules that it writes
          // for a link.
          if (!sizeof...(Phase))
            IsPreLink = *IsCompile && !isServing() &&
                        M.getModuleFlag("EnableSplitLTOUnit");
          Finish(M, MAM, IsPreLink, /*IsMerged=*/false);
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
