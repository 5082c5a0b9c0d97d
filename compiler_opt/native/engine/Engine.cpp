#include "Engine.h"
#include "BuildContext.h"
#include "Keys.h"
#include "Placement.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// In instructions: what starting the code generator costs, and the least and
// the most to try before the results are looked at.
constexpr int64_t CostOfWave = 100, SmallestWave = 1500, LargestWave = 50000;
// Between those, a wave is this share of the module.
constexpr double ShareOfWave = 0.3;
constexpr double CostOfSimplifying = 1.25;

/// Returns bytes that F's frame holds however it is compiled. Only locals with
/// a marked lifetime can share a place.
uint64_t leastFrame(const Function &F) {
  uint64_t Always = 0, Largest = 0;
  for (const Instruction &I : F.getEntryBlock())
    if (const auto *Slot = dyn_cast<AllocaInst>(&I)) {
      uint64_t Bytes = Slot->getAllocationSize(F.getParent()->getDataLayout())
                           .value_or(TypeSize::getFixed(0))
                           .getKnownMinValue();
      if (any_of(Slot->users(), [](const User *U) {
            return cast<Instruction>(U)->isLifetimeStartOrEnd();
          }))
        Largest = std::max(Largest, Bytes);
      else if (!Slot->use_empty())
        Always += Bytes;
    }
  return Always + Largest;
}

} // namespace

Engine::Engine(Module &M, TargetMachine &TM, std::vector<Candidate> &Candidates,
               uint64_t Effort)
    : Candidates(Candidates), Effort(Effort),
      IsLabelling(request()->Search.IsLabelling), M(M), Trials(M, TM) {
  const Request &R = *request();
  if (R.Purpose == Mode::Search)
    Kinds = R.Search.Kinds;
  DenseMap<uint64_t, uint64_t> MaxFrames;
  for (auto [Key, Limit] : R.Search.MaxFrames)
    MaxFrames[Key] = Limit;
  for (uint64_t Attempt : R.Search.Failed)
    Failed.insert(Attempt);
  for (Candidate &C : Candidates) {
    ByFunction[&C.function()] = BySymbol[Trials.symbolOf(C.function())] = &C;
    if (auto Limit = MaxFrames.find(C.Key); Limit != MaxFrames.end())
      C.MaxFrame = Limit->second;
    C.Cost = trialCost(C.function());
    ModuleCost += C.Cost * C.IsOurs;
    // The first trial of each is not in the budget.
    Spent -= C.Cost;
  }
  for (const Function &F : M)
    if (!F.isDeclarationForLinker() && !isOnTailCallCycle(F))
      OffCycles.insert(Trials.symbolOf(F));
  Budget = (Effort - 1) * ModuleCost + CostOfWave * (Effort > 1);
  measureAsGiven();
  creditOutliner();
  findAvailableSymbols();
  freezeTwins();

  Start = Clock::now();
  using std::chrono::milliseconds;
  if (R.Search.Milliseconds)
    End = Start + milliseconds(*R.Search.Milliseconds);
  if (R.Search.Milliseconds && R.Search.End)
    End = std::min(End, Clock::time_point(milliseconds(*R.Search.End)));
}

void Engine::measureAsGiven() {
  std::vector<Variant> Given, Bare;
  for (const Candidate &C : Candidates)
    Given.push_back(C.Best.Of);
  std::vector<Result> Results = generate(Given);
  findFrameLimits(Results);
  // No network or preset makes a choice that could cost a tail call, and a
  // search starts from rules that it has checked.
  bool ChecksRules =
      request()->HasOwnRules && request()->Purpose != Mode::Search;
  for (auto [C, First] : zip_equal(Candidates, Results)) {
    First.IsAllowed = First.Code.Bytes && keepsFrame(First);
    if (!First.IsAllowed || (ChecksRules && isOnTailCallCycle(C.function())))
      Bare.push_back({First.Of.F, {}, {}});
    C.Best = std::move(First);
  }
  for (Result &Each : generate(Bare)) {
    Candidate &C = *find(Each.Of.F);
    C.IsFree &= Each.Code.Bytes > 0;
    if (!C.Best.IsAllowed || !keepsTailCalls(C.Best, Each))
      C.Best = std::move(Each);
  }
}

void Engine::creditOutliner() {
  std::vector<Repeats::Listing> Listings;
  for (const Candidate &C : Candidates)
    Listings.push_back({C.Key, C.Best.Code.Outlinable});
  Repeated = Repeats(Listings);
  for (Candidate &C : Candidates)
    C.Best.Bytes = netBytes(C.Best);
}

int64_t Engine::netBytes(const Result &Of) {
  return Of.Code.Bytes -
         Repeated.outlinedBytes({find(Of.Of.F)->Key, Of.Code.Outlinable},
                                Triple(M.getTargetTriple()));
}

/// Outside a hosted link, a symbol may be undefined that only dead code names.
void Engine::findAvailableSymbols() {
  if (!isFreestanding(M) && stage() == Stage::MergedLink)
    for (const Candidate &C : Candidates)
      Available.insert(C.Best.Code.References.begin(),
                       C.Best.Code.References.end());
  for (const GlobalValue &G : M.global_values())
    if (!G.isDeclarationForLinker())
      Available.insert(Trials.symbolOf(G));
}

/// A linker may fold them, and then a change to one would cost all of it.
void Engine::freezeTwins() {
  DenseMap<uint64_t, Candidate *> First;
  for (Candidate &C : Candidates)
    if (auto [Twin, IsNew] = First.try_emplace(C.Best.Code.Hash, &C); !IsNew)
      C.IsFree = Twin->second->IsFree = false;
}

int64_t Engine::costOf(const Variant &V) {
  int64_t Cost = trialCost(*V.F);
  // A callee that another's body brings in is taken to be called once.
  for (const Function *Callee : V.Inlined)
    Cost += Callee->getInstructionCount() *
            std::max<int64_t>(1, count_if(instructions(*V.F), [&](auto &I) {
                                return isa<CallBase>(I) &&
                                       cast<CallBase>(I).getCalledOperand() ==
                                           Callee;
                              }));
  return V.Inlined.empty() ? Cost : Cost * CostOfSimplifying;
}

std::vector<Result> Engine::generate(ArrayRef<Variant> Variants) {
  std::vector<MachineCode> Codes = Trials.run(Variants);
  std::vector<Result> Results;
  Spent += Variants.empty() ? 0 : CostOfWave;
  for (auto [V, Code] : zip_equal(Variants, Codes)) {
    Spent += costOf(V);
    Results.push_back({V, std::move(Code)});
  }
  return Results;
}

std::vector<Result> Engine::measure(ArrayRef<Variant> Variants) {
  std::vector<Result> Results = generate(Variants);
  findFrameLimits(Results);
  for (Result &New : Results) {
    const Candidate &C = *find(New.Of.F);
    New.Bytes = netBytes(New);
    New.IsAllowed = New.Code.Bytes && keepsFrame(New) &&
                    keepsTailCalls(New, C.Best) && namesNothingNew(New);
  }
  return Results;
}

bool Engine::keepsFrame(const Result &New) {
  const Candidate &C = *find(New.Of.F);
  const auto &Limits = request()->Safety;
  return !Limits || New.Code.Frame <= C.Best.Code.Frame ||
         New.Code.Frame <= C.MaxFrame.value_or(leastFrame(C.function()) +
                                               Limits->MaxFrameGrowth);
}

/// A limit takes a trial with no choices, which few frames are large enough to
/// need.
void Engine::findFrameLimits(ArrayRef<Result> Results) {
  std::vector<Variant> Bare;
  for (const Result &New : Results)
    if (Candidate &C = *find(New.Of.F); !C.MaxFrame && !keepsFrame(New)) {
      C.MaxFrame = request()->Safety->MaxFrameGrowth;
      Bare.push_back({New.Of.F, {}, {}});
    }
  for (const Result &Each : generate(Bare))
    *find(Each.Of.F)->MaxFrame += Each.Code.Frame;
}

bool Engine::keepsTailCalls(const Result &New, const Result &Old) {
  if (!isOnTailCallCycle(*New.Of.F))
    return true;
  std::vector<uint64_t> Needed;
  copy_if(Old.Code.TailCalls, std::back_inserter(Needed),
          [&](uint64_t Symbol) { return !OffCycles.contains(Symbol); });
  return std::includes(New.Code.TailCalls.begin(), New.Code.TailCalls.end(),
                       Needed.begin(), Needed.end());
}

/// A pass may call a library function that the program does not link.
bool Engine::namesNothingNew(const Result &New) {
  return all_of(New.Code.References, [&](uint64_t Symbol) {
    auto Names = [&](const Function *F) {
      return find(F) && binary_search(find(F)->Best.Code.References, Symbol);
    };
    return Available.contains(Symbol) || Names(New.Of.F) ||
           any_of(New.Of.Inlined, Names);
  });
}

double Engine::progress() const {
  double Share = Budget ? double(Spent) / Budget : 1;
  if (End == Clock::time_point())
    return Share;
  return End <= Start ? 1
                      : std::max(Share, double((Clock::now() - Start).count()) /
                                            (End - Start).count());
}

int64_t Engine::waveCost(double Share) const {
  double Left = Share * Budget - Spent;
  if (End != Clock::time_point() && Spent > 4 * SmallestWave)
    Left = std::min(Left, (Share / progress() - 1) * Spent);
  return std::min<int64_t>(
      Left,
      std::clamp<int64_t>(ModuleCost * ShareOfWave, SmallestWave, LargestWave));
}

void Engine::noteFailure(uint64_t Attempt) {
  if (output() && Failed.insert(Attempt).second)
    output()->table<uint64_t>(tables::SearchFailed).push_back(Attempt);
}

uint64_t Engine::random(uint64_t Subject) const {
  return mix(request()->Search.Seed, Subject);
}

} // namespace compiler_opt
