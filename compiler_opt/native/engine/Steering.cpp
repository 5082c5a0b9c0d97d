#include "Steering.h"
#include "CheckedChoices.h"
#include "Keys.h"
#include "LateInlining.h"
#include "Placement.h"
#include "Safety.h"
#include "SearchLog.h"
#include "Server.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Where placement is unknown, CheckedChoices generates code this often.
constexpr uint64_t CheckingEffort = 2;
// The most of the budget that late inlining may take.
constexpr double ShareOfCalls = 0.5, LabellingShareOfCalls = 0.25;

/// Whether a call is a tail call is settled as instructions are selected. Up to
/// there, an added pass may undo one, and one pass copies returns to make them.
bool mayLoseRecursion(const Candidate &C) {
  std::string Skipped = C.Best.Of.Own.lookup("skip");
  return (!C.Best.Of.Own.lookup("add").empty() ||
          is_contained(wordsOf(Skipped), "codegenprepare")) &&
         isOnTailCallCycle(*C.Best.Of.F);
}

/// The code may have changed since its rules were measured, if they ever were.
void checkRecursions(Module &M, TargetMachine &TM,
                     std::vector<Candidate> &Candidates) {
  std::vector<Candidate> Doubtful;
  copy_if(Candidates, std::back_inserter(Doubtful), mayLoseRecursion);
  if (Doubtful.empty())
    return;
  Engine Checking(M, TM, Doubtful, /*Effort=*/1);
  auto Checked = Doubtful.begin();
  for (Candidate &C : Candidates)
    if (mayLoseRecursion(C))
      C.Best.Of = Checked++->Best.Of;
}

} // namespace

std::vector<Candidate> propose(Module &M, const Chooser &Source) {
  const Request &R = *request();
  std::vector<Candidate> Candidates;
  StringMap<SmallVector<Function *, 1>> ByName;
  for (Function &F : M)
    if (!F.isDeclarationForLinker() && !isLeftAlone(F) &&
        !F.callsFunctionThatReturnsTwice()) {
      Candidate &C = Candidates.emplace_back();
      C.Features = Source.features(F);
      C.Forecasts = Source.forecast(F, C.Features);
      C.Best.Of = {&F, Source.choose(F, C.Forecasts), {}};
      // Which globals the code generator merges depends on all of the IR.
      if (isPlacementUnknown())
        C.Best.Of.Own.erase("add");
      C.Key = nameKey(stableName(F));
      ByName[stableName(F)].push_back(&F);
    }
  ArrayRef<uint64_t> Only = R.Search.Only;
  for (Candidate &C : Candidates) {
    std::string Name = stableName(C.function());
    // A rule could not tell one clone of a function from another.
    C.IsFree = R.Purpose != Mode::Search || ByName[Name].size() == 1;
    // A copy has no table of its labels, so passes would take them for dead.
    C.IsFree &= none_of(C.function(), [](const BasicBlock &Block) {
      return Block.hasAddressTaken();
    });
    C.IsOurs = Only.empty() || binary_search(Only, C.Key);
    for (StringRef Callee : R.lateCallees(Name))
      for (Function *Each : ByName.lookup(Callee))
        if (!isPlacementUnknown() && mayInlineLate(C.function(), *Each))
          C.Best.Of.Inlined.push_back(Each);
  }
  return Candidates;
}

void improve(Module &M, TargetMachine &TM, const Chooser &Source,
             std::vector<Candidate> &Candidates) {
  uint64_t Effort = request()->Effort;
  if (Candidates.empty() || !isMeasurable(TM.getTargetTriple()))
    return;
  if (!Effort)
    return checkRecursions(M, TM, Candidates);
  if (isPlacementUnknown())
    Effort -= std::min(Effort - 1, CheckingEffort);
  Engine E(M, TM, Candidates, Effort);
  if (request()->Search.LabelsRewrites)
    return labelRewrites(E, M, TM);
  if (!isPlacementUnknown() && E.isSearched(LateInlineKind))
    searchCalls(E, Source,
                E.IsLabelling ? LabellingShareOfCalls : ShareOfCalls);
  searchMoves(E, Source.moves());
}

void adoptInlining(Module &M, std::vector<Candidate> &Candidates,
                   PassRunner &Runner) {
  std::vector<Variant> Callers;
  for (const Candidate &C : Candidates)
    if (!C.Best.Of.Inlined.empty())
      Callers.push_back(C.Best.Of);
  if (Callers.empty())
    return;
  if (output())
    for (const Variant &V : Callers)
      for (const Function *Callee : V.Inlined)
        output()->noteCopy(loggedKey(*Callee), loggedKey(*V.F));
  inlineLate(Callers, Runner);
  Runner.run(M, "globaldce");
  auto Functions = make_pointer_range(M);
  DenseSet<const Function *> Left(Functions.begin(), Functions.end());
  erase_if(Candidates,
           [&](const Candidate &C) { return !Left.contains(C.Best.Of.F); });
}

void adoptChoices(Module &M, TargetMachine *TM, ArrayRef<Candidate> Candidates,
                  PassRunner &Runner) {
  ChoicesByFunction Unchecked;
  for (const Candidate &C : Candidates)
    if (isPlacementUnknown())
      Unchecked[&C.function()] = C.Best.Of.Own;
    else
      applyChoices(C.function(), C.Best.Of.Own, Runner);
  if (TM)
    applyCheckedChoices(M, *TM, std::move(Unchecked));
}

} // namespace compiler_opt
