// Applies the options that hold for the whole program.

#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "SharedPrologues.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"
#include <mutex>

using namespace llvm;

namespace compiler_opt {
namespace {

cl::Option *findOption(StringRef Setting) {
  if (Setting == SharedProloguesOption && !canSharePrologues())
    return nullptr;
  return cl::getRegisteredOptions().lookup(Setting.ltrim('-').split('=').first);
}

void setOption(StringRef Setting) {
  cl::Option *Option = findOption(Setting);
  auto [Name, Value] = Setting.ltrim('-').split('=');
  // One that the user has set, or that we have, stays as it is.
  if (!Option ||
      (!Option->getNumOccurrences() && Option->addOccurrence(0, Name, Value)))
    warnOnce("skipping " + Setting + ", which this LLVM lacks");
}

/// LLVM's options belong to the process, so this precedes every pipeline.
void setOptions(PassBuilder &) {
  static std::mutex Lock;
  std::lock_guard<std::mutex> Guard(Lock);
  for (StringRef Setting : request()->options())
    if (Setting.starts_with("-"))
      setOption(Setting);
}

/// No link has shown that these spare the functions that are to be left alone,
/// so they wait to see that there are others, and none that they could change.
void setPresetOptions(Module &M) {
  if (request()->presetSettings().empty() ||
      all_of(M, [](Function &F) { return F.empty() || isLeftAlone(F); }) ||
      any_of(M, [](Function &F) {
        return !F.empty() && (&F.front() != &F.back() || F.hasMinSize()) &&
               isLeftAlone(F);
      }))
    return;
  for (StringRef Setting : request()->presetSettings())
    if (findOption(Setting))
      setOption(Setting);
}

/// A call through the GOT is longer, but needs no 16-byte PLT entry.
void callThroughGot(Module &M, const TargetMachine &TM) {
  // A library may rely on lazy binding, to name what it will never call.
  if (M.getPICLevel() != PICLevel::NotPIC &&
      M.getPIELevel() == PIELevel::Default)
    return;
  unsigned TooManyCalls = TM.getTargetTriple().getArch() == Triple::x86_64 ? 16
                          : TM.getCodeModel() == CodeModel::Tiny           ? 4
                                                                           : 2;
  auto IsInLeftAlone = [](const User *U) {
    return isa<Instruction>(U) &&
           isLeftAlone(*cast<Instruction>(U)->getFunction());
  };
  for (Function &F : M)
    if (F.isDeclaration() && !F.isIntrinsic() && !F.isDSOLocal() &&
        !F.hasNUsesOrMore(TooManyCalls) && !F.hasAddressTaken() &&
        none_of(F.users(), IsInLeftAlone))
      F.addFnAttr(Attribute::NonLazyBind);
}

/// Whether a function can tell that it has become a call to its twin.
bool looksAtItsCaller(const Module &M) {
  return any_of(M, [](const Function &F) {
    return F.getIntrinsicID() == Intrinsic::returnaddress ||
           F.getIntrinsicID() == Intrinsic::frameaddress ||
           F.hasFnAttribute("interrupt") || F.hasFnAttribute(Attribute::Naked);
  });
}

Kind Options([](Kind &K) {
  K.Attach = setOptions;
  K.StartModule = setPresetOptions;
  K.FinishModule = [](Module &M, TargetMachine &TM, PassRunner &Runner) {
    if (request()->hasOption("merge-functions") && !looksAtItsCaller(M))
      Runner.run(M, "mergefunc");
    // One instruction then makes an address. The link fails beyond 1 MB.
    if (request()->hasOption("tiny-code-model") &&
        TM.getTargetTriple().isAArch64() &&
        TM.getTargetTriple().isOSBinFormatELF() &&
        TM.getCodeModel() == CodeModel::Small)
      TM.setCodeModel(CodeModel::Tiny);
    // Only there are all of a function's calls in sight.
    if (request()->hasOption("no-plt") ||
        (request()->hasOption("no-plt-in-link") &&
         stage() == Stage::MergedLink))
      callThroughGot(M, TM);
  };
  K.Lacks = [](StringRef RuleKind, StringRef Choice, PassRunner &) {
    return RuleKind == "option" && Choice.starts_with("-") &&
           !findOption(Choice);
  };
});

} // namespace
} // namespace compiler_opt
