#include "Pipeline.h"
#include "Keys.h"
#include "Measure.h"
#include "Ordinary.h"
#include "Placement.h"
#include "Safety.h"
#include "SearchLog.h"
#include "Server.h"
#include "Steering.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Target/TargetMachine.h"
#include <mutex>

using namespace llvm;

namespace compiler_opt {
namespace {

// ThinLTO runs a pipeline per thread.
thread_local bool Steering = false, Rerunning = false;

PipelineTuningOptions tuningForSize() {
  PipelineTuningOptions Tuning;
  Tuning.LoopUnrolling = Tuning.LoopInterleaving = Tuning.LoopVectorization =
      false;
  Tuning.SLPVectorization = true;
  Tuning.CallGraphProfile = false;
  return Tuning;
}

bool willRerun() {
  return !isPlacementUnknown() && (request()->hasOption("rerun-oz") ||
                                   (request()->hasOption("rerun-oz-in-link") &&
                                    stage() != Stage::Compile));
}

/// A compile for LTO cannot know that its link will load the plugin too. So it
/// writes the code that it would with none, unless the policy is for such a
/// link.
bool mayChangeIR(bool IsPreLink) {
  return !isPlacementUnknown() &&
         (!IsPreLink || request()->hasOption("steer-compiles"));
}

void rerun(Module &M, TargetMachine *TM) {
  Rerunning = true;
  // From LLVM 23 on, the functions' attributes alone ask for size.
  PassRunner(TM).run(M,
                     LLVM_VERSION_MAJOR >= 23 ? "default<O2>" : "default<Oz>");
  Rerunning = Steering = false;
  forgetSafetyFacts();
}

/// A link leaves its C++ templates in groups, though they are now local and
/// have no other copies. No kind would then share their code or their sections.
void dissolveGroups(Module &M) {
  auto IsOurs = [](const GlobalObject *Member) {
    const auto *F = dyn_cast<Function>(Member);
    return F && F->hasLocalLinkage() && !isLeftAlone(*F);
  };
  for (Function &F : M)
    if (F.hasComdat() && all_of(F.getComdat()->getUsers(), IsOurs))
      F.setComdat(nullptr);
}

void describeChoices(PassRunner &Runner) {
  for (const Kind *K : Kind::all())
    for (const Move &Each : K->Moves) {
      output()->addWord(tables::Moves, Each.action());
      output()->table<uint64_t>(tables::MovesTraits).push_back(Each.Traits);
    }
  logFeatureNames();
  ArrayRef<StringRef> Asked = request()->AskedChoices;
  for (size_t I = 0; I + 1 < Asked.size(); I += 2)
    output()
        ->table<uint8_t>(tables::Lacking)
        .push_back(llvmLacks(Asked[I], Asked[I + 1], Runner));
}

} // namespace

PassRunner::PassRunner(TargetMachine *TM)
    : Builder(TM, tuningForSize(), std::nullopt, &Instrumentation) {
  Instrumentation.registerShouldRunOptionalPassCallback(
      [this](StringRef, Any Unit) {
        const Function *F = IsOnModule ? functionOf(Unit) : nullptr;
        return !F || !isLeftAlone(*F);
      });
  for (const Kind *K : Kind::all())
    if (K->Attach)
      K->Attach(Builder);
  Builder.registerModuleAnalyses(MAM);
  Builder.registerCGSCCAnalyses(CGAM);
  Builder.registerFunctionAnalyses(FAM);
  Builder.registerLoopAnalyses(LAM);
  Builder.crossRegisterProxies(LAM, FAM, CGAM, MAM);
}

bool PassRunner::run(Module &M, StringRef Passes) {
  ModulePassManager Manager;
  if (errorToBool(Builder.parsePassPipeline(Manager, Passes)))
    return false;
  SaveAndRestore Guarding(IsOnModule, true);
  Manager.run(M, MAM);
  MAM.invalidate(M, PreservedAnalyses::none());
  return true;
}

bool PassRunner::run(Function &F, StringRef Passes) {
  FunctionPassManager Manager;
  if (errorToBool(Builder.parsePassPipeline(Manager, Passes)))
    return false;
  Manager.run(F, FAM);
  FAM.clear(F, F.getName());
  return true;
}

bool PassRunner::knows(StringRef FunctionPasses) {
  FunctionPassManager Manager;
  return !errorToBool(Builder.parsePassPipeline(Manager, FunctionPasses));
}

const Function *functionOf(const Any &Unit) {
  if (const auto *const *L = any_cast<const Loop *>(&Unit))
    return (*L)->getHeader()->getParent();
  const auto *const *F = any_cast<const Function *>(&Unit);
  return F ? *F : nullptr;
}

void start(Module &M, Stage Now, bool IsPreLink) {
  noteStage(Now);
  notePlacement(M);
  forgetSafetyFacts();
  // Each back end of ThinLTO must wait for its own options.
  if (Now != Stage::ThinLink && !mayChangeIR(IsPreLink))
    return;
  for (const Kind *K : Kind::all())
    if (K->StartModule)
      K->StartModule(M);
}

bool startSteering(Module &M, bool IsPreLink) {
  forgetSafetyFacts();
  bool MayChange = mayChangeIR(IsPreLink);
  // This is settled before anything is inlined.
  if (MayChange)
    anyMustInlineAsLLVM(M);
  for (const Kind *K : Kind::all())
    if (K->StartInlining && MayChange)
      K->StartInlining(M);
  bool IsLast = IsPreLink ? request()->hasOption("steer-compiles")
                          : Rerunning || !willRerun();
  Steering = IsLast && MayChange;
  if (IsLast)
    serve(M, ForkPoint::Steering);
  return MayChange;
}

bool llvmLacks(StringRef RuleKind, StringRef Choice, PassRunner &Runner) {
  return any_of(Kind::all(), [&](const Kind *K) {
    if (RuleKind == "option" && Choice == K->OptionFromLLVM21)
      return LLVM_VERSION_MAJOR < 21;
    return K->Lacks && K->Lacks(RuleKind, Choice, Runner);
  });
}

void sortUses(Function &F) {
  DenseMap<const User *, unsigned> Places;
  for (const Instruction &I : instructions(F))
    Places.try_emplace(&I, Places.size() + 1);
  auto IsLater = [&](const Use &A, const Use &B) {
    return std::pair(Places.lookup(A.getUser()), A.getOperandNo()) >
           std::pair(Places.lookup(B.getUser()), B.getOperandNo());
  };
  for (Argument &Parameter : F.args())
    Parameter.sortUseList(IsLater);
  for (BasicBlock &Block : F) {
    Block.sortUseList(IsLater);
    for (Instruction &I : Block)
      I.sortUseList(IsLater);
  }
}

void applyChoices(Function &F, const Choices &Own, PassRunner &Runner) {
  if (hashOf(Own))
    sortUses(F);
  for (const Kind *K : Kind::all())
    if (K->FinishFunction)
      K->FinishFunction(F, Own, Runner);
}

bool isSteering() { return Steering; }
bool isRerunning() { return Rerunning; }

void finish(Module &M, TargetMachine *TM, bool IsPreLink, bool IsMerged) {
  Steering = false;
  if (IsPreLink)
    return report(M, nullptr);
  forgetSafetyFacts();
  bool MayChange = mayChangeIR(/*IsPreLink=*/false);
  if (MayChange && request()->hasPolicy())
    pinPlaced(M);
  if (willRerun())
    rerun(M, TM);

  PassRunner Runner(TM);
  if ((request()->hasRules() && MayChange) || isServing())
    Runner.run(M, "globaldce");
  if (request()->hasRules() && MayChange && IsMerged)
    dissolveGroups(M);
  if (request()->hasPolicy())
    guardAgainstOutliner(M);
  for (const Kind *K : Kind::all())
    if (K->FinishModule && TM && (MayChange || K->HoldsAnywhere))
      K->FinishModule(M, *TM, Runner);
  serve(M, ForkPoint::Finish);

  if (output() && request()->Purpose == Mode::Describe)
    describeChoices(Runner);
  if (!request()->hasRules() && !isServing())
    return report(M, TM);
  // Its result is measured, and the compiler's own would not be reached.
  if (isServing() && !IsMerged)
    Runner.run(M, "rel-lookup-table-converter");
  Chooser Source(*request(), M, Runner);
  std::vector<Candidate> Candidates = propose(M, Source);
  if (output() && request()->Purpose == Mode::Measure) {
    adoptInlining(M, Candidates, Runner);
    measureAndExit(M, Candidates, *TM);
  }
  if (TM)
    improve(M, *TM, Source, Candidates);
  if (output() && request()->Purpose == Mode::Search) {
    logFeatureNames();
    writeLogAndExit(M);
  }
  adoptInlining(M, Candidates, Runner);
  adoptChoices(M, TM, Candidates, Runner);
  report(M, TM);
}

void warnOnce(const Twine &Message) {
  static std::mutex Lock;
  static StringSet<> Given;
  std::lock_guard<std::mutex> Guard(Lock);
  if (Given.insert(Message.str()).second)
    WithColor::warning(errs(), "compiler-opt") << Message << "\n";
}

} // namespace compiler_opt
