// Holds the best variant of each function, and measures others against it
// within a budget. The searches beside this file say which to try.

#ifndef COMPILER_OPT_ENGINE_H
#define COMPILER_OPT_ENGINE_H

#include "Choices.h"
#include "Repeats.h"
#include "Trial.h"
#include <chrono>

namespace compiler_opt {

/// A variant, and what it came to.
struct Result {
  Variant Of;
  MachineCode Code;
  /// Less what the outliner will take.
  int64_t Bytes = 0;
  /// Whether it compiled, and keeps the limits.
  bool IsAllowed = false;
};

/// A function that the policy may change.
struct Candidate {
  Result Best;
  std::vector<int64_t> Features;
  /// One for each of the Chooser's moves.
  std::vector<Forecast> Forecasts;
  /// Of its name in rules.
  uint64_t Key = 0;
  /// Its `trialCost`.
  int64_t Cost = 0;
  /// Whether it may change, and whether this process is to search for that.
  bool IsFree = true, IsOurs = true;
  std::optional<uint64_t> MaxFrame;

  llvm::Function &function() const { return *Best.Of.F; }
};

class Engine {
public:
  /// Measures the candidates as they are given, and takes back the choices of
  /// any that breaks a limit.
  Engine(llvm::Module &M, llvm::TargetMachine &TM,
         std::vector<Candidate> &Candidates, uint64_t Effort);

  std::vector<Result> measure(llvm::ArrayRef<Variant> Variants);
  int64_t costOf(const Variant &V);

  /// Returns the share of the budget that is spent: of the instructions that
  /// may be compiled, or of a search's time.
  double progress() const;
  bool affords(int64_t Cost) const { return Spent + Cost <= Budget; }
  /// Returns how much to try at once, up to that share of the budget.
  int64_t waveCost(double Share) const;

  /// Both return null for a function that is no candidate.
  Candidate *find(const llvm::Function *F) { return ByFunction.lookup(F); }
  Candidate *find(uint64_t Symbol) { return BySymbol.lookup(Symbol); }

  /// Whether the request lets it try this kind of rule.
  bool isSearched(llvm::StringRef Kind) const {
    return !Kinds || llvm::is_contained(*Kinds, Kind);
  }
  /// A search remembers from round to round what failed.
  bool hasFailed(uint64_t Attempt) const { return Failed.contains(Attempt); }
  void noteFailure(uint64_t Attempt);
  uint64_t random(uint64_t Subject) const;

  std::vector<Candidate> &Candidates;
  const uint64_t Effort;
  /// Whether the trials are only for a network to learn from. Then each makes
  /// one move, unlikely ones too, and none is adopted.
  const bool IsLabelling;

private:
  std::vector<Result> generate(llvm::ArrayRef<Variant> Variants);
  void findFrameLimits(llvm::ArrayRef<Result> Results);
  bool keepsFrame(const Result &New);
  bool keepsTailCalls(const Result &New, const Result &Old);
  bool namesNothingNew(const Result &New);
  int64_t netBytes(const Result &Of);

  void measureAsGiven();
  void creditOutliner();
  void findAvailableSymbols();
  void freezeTwins();

  using Clock = std::chrono::system_clock;

  llvm::Module &M;
  std::optional<std::vector<llvm::StringRef>> Kinds;
  TrialRunner Trials;
  Repeats Repeated;
  llvm::DenseMap<const llvm::Function *, Candidate *> ByFunction;
  llvm::DenseMap<uint64_t, Candidate *> BySymbol;
  /// The symbols that any function may name and still link.
  llvm::DenseSet<uint64_t> Available;
  /// The functions that cannot come back to themselves through tail calls.
  llvm::DenseSet<uint64_t> OffCycles;
  llvm::DenseSet<uint64_t> Failed;
  int64_t ModuleCost = 0, Budget = 0, Spent = 0;
  Clock::time_point Start, End;
};

/// Each goes on until the budget, or that share of it, is spent, or until
/// nothing is left that is worth a trial.
void searchCalls(Engine &E, const Chooser &Source, double Share);
void searchMoves(Engine &E, llvm::ArrayRef<Move> Moves);

/// Tries up to the effort's number of rewrites in each function, one at a time.
void labelRewrites(Engine &E, llvm::Module &M, const llvm::TargetMachine &TM);

} // namespace compiler_opt

#endif
