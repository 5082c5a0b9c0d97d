// Sets LLVM's own options, which hold for every function of the process. Each
// waits until what it assumes can be seen to hold; offer.py says what that is.

#include "Pipeline.h"
#include "Placement.h"
#include "Safety.h"
#include "Server.h"
#include "SharedPrologues.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"
#include <mutex>

using namespace llvm;

namespace compiler_opt {
namespace {

enum class Moment { Start, Inlining, CodeGeneration };

StringRef nameOfSetting(StringRef Setting) {
  return Setting.ltrim('-').split('=').first;
}

bool isSharedPrologues(StringRef Setting) {
  return nameOfSetting(Setting) == nameOfSetting(SharedProloguesOption);
}

bool mergesConstants(StringRef Setting) {
  return nameOfSetting(Setting) == "global-merge-on-const";
}

cl::Option *findOption(StringRef Setting) {
  if (isSharedPrologues(Setting) && !canSharePrologues())
    return nullptr;
  return cl::getRegisteredOptions().lookup(nameOfSetting(Setting));
}

/// ThinLTO's threads share the options, and each sees one module. So they set
/// at their start those that need no look at it, and never the others.
Moment momentOf(StringRef Setting) {
  if (is_contained({"enable-pre", "enable-load-pre", "disable-licm-promotion"},
                   nameOfSetting(Setting)))
    return Moment::Inlining;
  return isSharedPrologues(Setting) || mergesConstants(Setting)
             ? Moment::CodeGeneration
             : Moment::Start;
}

bool holdsFor(StringRef Setting, const Module &M) {
  if (nameOfSetting(Setting) == "apply-ext-tsp-for-size")
    return Triple(M.getTargetTriple()).isX86();
  if (momentOf(Setting) == Moment::Start)
    return true;
  // Placed variables are pinned by now, but not the literals of placed code.
  if (mergesConstants(Setting))
    return stage() == Stage::MergedLink && none_of(M, [](const Function &F) {
             return !F.empty() && isPlaced(F);
           });
  return stage() != Stage::ThinLink &&
         (isSharedPrologues(Setting) ? maySharePrologues(M)
                                     : !anyMustInlineAsLLVM(M));
}

/// No link has shown that a preset's options spare the functions that are to be
/// kept fast, so there must be others, and none that they could change.
bool takesPresets(const Module &M) {
  return stage() != Stage::ThinLink &&
         any_of(
             M,
             [](const Function &F) { return !F.empty() && !isKeptFast(F); }) &&
         none_of(M, [](const Function &F) {
           return !F.empty() && (&F.front() != &F.back() || F.hasMinSize()) &&
                  isKeptFast(F);
         });
}

template <Moment Now> void setOptions(Module &M) {
  static std::mutex Lock;
  std::lock_guard<std::mutex> Guard(Lock);
  auto Set = [&](StringRef Setting, bool IsPreset) {
    if (!Setting.starts_with("-") || momentOf(Setting) != Now ||
        !holdsFor(Setting, M) || (IsPreset && !takesPresets(M)))
      return;
    cl::Option *Option = findOption(Setting);
    auto [Name, Value] = Setting.ltrim('-').split('=');
    // One that the user has set, or that we have, stays as it is.
    bool IsSet = Option && (Option->getNumOccurrences() ||
                            !Option->addOccurrence(0, Name, Value));
    if (!IsSet && !IsPreset)
      warnOnce("skipping " + Setting + ", which this LLVM lacks");
  };
  for (StringRef Setting : request()->options())
    Set(Setting, /*IsPreset=*/false);
  for (StringRef Setting : request()->presetSettings())
    Set(Setting, /*IsPreset=*/true);
}

Kind Options([](Kind &K) {
  K.StartModule = setOptions<Moment::Start>;
  K.StartInlining = setOptions<Moment::Inlining>;
  K.FinishModule = [](Module &M, TargetMachine &, PassRunner &) {
    setOptions<Moment::CodeGeneration>(M);
  };
  K.Lacks = [](StringRef RuleKind, StringRef Choice, PassRunner &) {
    return RuleKind == "option" && Choice.starts_with("-") &&
           !findOption(Choice);
  };
});

} // namespace
} // namespace compiler_opt
