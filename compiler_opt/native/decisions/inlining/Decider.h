// Answers "inline this call?" from the rules, the network or the heuristic.

#ifndef COMPILER_OPT_DECIDER_H
#define COMPILER_OPT_DECIDER_H

#include "Log.h"
#include "Protocol.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/PassManager.h"
#include <random>

namespace compiler_opt {

/// What LLVM's own inliner would do at a call site.
struct Heuristic {
  bool Inline = false;
  /// Whether it is a matter of cost, as opposed to required or impossible.
  bool IsFreeChoice = false;
  int64_t Cost = 0;
  int64_t Threshold = 0;
  /// Whether it inlines only because the callee can then go.
  bool NeedsLastCallBonus = false;
};

class Decider {
public:
  /// Describes a decision to `noteInlined`, when the call itself is gone.
  struct Choice {
    bool Inline;
    uint64_t Caller, Callee;
    int64_t CalleeSize;
    size_t LogIndex;
    uint64_t LoggedCaller = 0, LoggedCallee = 0;
    /// What inlining adds to the caller beyond what LLVM would have added.
    int64_t ExtraInstructions = 0, ExtraStack = 0;
    InliningRecord Rows = {};
  };

  /// `LLVMNames` names the features that the advisor will pass to `decide`.
  /// `Output` may be null.
  Decider(const Request &R, Log *Output, llvm::FunctionAnalysisManager &FAM,
          std::vector<std::string> LLVMNames);

  /// Returns LLVM's features, or nothing if the call cannot be inlined.
  using FeatureSource =
      llvm::function_ref<std::optional<std::vector<int64_t>>()>;

  /// Returns nothing where the heuristic's answer stands unasked.
  std::optional<Choice> decide(llvm::CallBase &Call, FeatureSource LLVMValues,
                               const Heuristic &Default);
  /// For a call that has to stay for now, notes how near it came to going.
  void noteForTrials(llvm::CallBase &Call, FeatureSource LLVMValues,
                     const Heuristic &Default);
  void noteInlined(const Choice &C, llvm::Function &Caller,
                   llvm::Function &Callee);

private:
  struct History {
    int64_t TimesInlined = 0, TimesRefused = 0, Growth = 0, Refusals = 0;
    int64_t ExtraInstructions = 0, ExtraStack = 0;
  };

  void appendExtended(llvm::CallBase &Call, const Heuristic &Default, Choice &C,
                      std::vector<int64_t> &Values);
  bool mayDepart(const llvm::CallBase &Call) const;
  bool fitsInCaller(const Choice &C) const;
  std::optional<bool> ruleFor(const DecisionRecord &Call) const;
  void logName(uint64_t Key, llvm::StringRef Name);
  bool askNetwork(llvm::ArrayRef<int64_t> Values, float &Margin);

  const bool IsExtended, Samples, LogsEstimatorFeatures, LogsFeatures,
      LogsNames;
  /// Whether functions go by the keys of named rules, and those rules apply.
  const bool IsNamed;
  /// Whether to leave the calls that are worth deciding to a later inliner.
  const bool Defers;
  const bool HasTrials, IsGuarded;
  /// Half of a frame's limit. The rest is for the spills that come with them.
  const int64_t MaxExtraLocals;
  const Network Net;
  const RuleTable &Sites, &Callees, &Callers;
  Log *Output;
  llvm::FunctionAnalysisManager &FAM;
  /// Where each of the network's inputs stands among the features.
  std::vector<size_t> Columns;
  size_t NumFeatures;
  llvm::DenseMap<uint64_t, History> Histories;
  /// By caller and callee.
  llvm::DenseMap<uint64_t, uint64_t> TimesAsked;
  llvm::DenseSet<uint64_t> Refused, Named;
  std::mt19937_64 Random;
};

} // namespace compiler_opt

#endif
