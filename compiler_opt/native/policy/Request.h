// What Python asks of one compile: request.py is the other end.

#ifndef COMPILER_OPT_REQUEST_H
#define COMPILER_OPT_REQUEST_H

#include "Network.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Function.h"
#include <optional>

namespace compiler_opt {

/// What a compile is for.
enum class Mode : uint64_t {
  /// Follows the policy, as an exported plugin does.
  Build,
  /// Builds, and lists the functions.
  List,
  /// Logs the size of each function that is not `Known`, and writes no object.
  Measure,
  /// Logs what the engine finds, and writes no object.
  Search,
  /// Logs the moves and features, and which of `AskedChoices` LLVM lacks.
  Describe,
  /// Ends as soon as the linker has read its inputs.
  Stop,
};

enum class InlinerFlag : uint64_t {
  /// Go through MLInlineAdvisor, which alone computes all of LLVM's features.
  Standard = 1,
  /// Compute our own features.
  Extended = 2,
  /// Sample from the policy's distribution instead of taking its best action.
  Sample = 4,
  LogDecisions = 8,
  /// Log IR2Native's features around each inlining. Needs LogDecisions.
  LogEstimatorFeatures = 16,
  /// End once those are written, with no object file.
  SkipCodeGeneration = 32,
  /// With LogDecisions, leave the features out, and compute none that no
  /// network reads.
  OmitFeatures = 64,
  /// Log the name of each caller and callee.
  LogNames = 128,
};

/// Answers by key, which take precedence over the network for inlining.
struct RuleTable {
  std::vector<uint64_t> Keys;
  std::vector<uint8_t> Actions;

  std::optional<bool> lookup(uint64_t Key) const {
    auto It = llvm::lower_bound(Keys, Key);
    if (It == Keys.end() || *It != Key)
      return std::nullopt;
    return Actions[It - Keys.begin()];
  }
};

class Request {
public:
  using Words = std::vector<llvm::StringRef>;

  /// `Bytes` must outlive the request. A policy with presets knows only their
  /// targets, so for another `Target` it loses its networks and its effort.
  Request(llvm::StringRef Bytes, llvm::StringRef Target);

  Mode Purpose;
  /// Empty, unless this is an exported plugin, or a server for one module.
  llvm::StringRef Digest, Unit;
  /// Whether functions go by the names that rules give them.
  bool UsesNames;
  uint64_t Effort = 0;

  struct Limits {
    uint64_t MaxFrameGrowth;
    Words KeepFast;
    bool AllFunctions;
  };
  std::optional<Limits> Safety;
  bool IgnoresPlacement;
  Words VouchedFiles;

  struct {
    /// With none, LLVM's own advisor stays.
    uint64_t Flags, Seed;
    /// Like the one for functions, it has no layers if there is none.
    Network Net;
    RuleTable Sites, Callees, Callers;
    /// IR2Vec's, as JSON, or empty.
    llvm::StringRef Vocabulary;
  } Inlining;
  bool has(InlinerFlag Flag) const { return Inlining.Flags & uint64_t(Flag); }

  Network FunctionNet;
  /// Whether that only ranks the trials.
  bool IsFunctionNetAGuide;
  Network RewriteNet;
  Words LoggedPasses;

  /// To measure: fingerprints, and the table of Repeats.h.
  std::vector<uint64_t> Known, Repeats;
  /// To describe: kinds of rule and choices, in turn.
  Words AskedChoices;
  /// SearchTask, in request.py, says what each means.
  struct {
    std::vector<uint64_t> Only, Failed;
    Words Kinds;
    std::vector<std::array<uint64_t, 2>> MaxFrames;
    uint64_t Seed;
    std::optional<uint64_t> Milliseconds, End;
    bool AllowsSlower, IsLabelling, LabelsRewrites;
  } Search;

  /// Whether it has rules that are not a preset's.
  bool HasOwnRules;
  bool hasRules() const { return !RuleKinds.empty() || HasMoves; }
  bool hasRules(llvm::StringRef Kind) const { return RuleKinds.contains(Kind); }
  /// If not, the code must stay as it is in a stock build.
  bool hasPolicy() const { return hasRules() || Inlining.Flags; }
  /// Whether a rule, a network or the engine may make such a choice.
  bool mayChoose(llvm::StringRef Kind) const {
    return HasMoves || hasRules(Kind);
  }

  auto ruleKinds() const { return RuleKinds.keys(); }

  std::optional<llvm::StringRef> ownChoice(const llvm::Function &F,
                                           llvm::StringRef Kind) const;
  llvm::StringRef commonChoice(llvm::StringRef Kind) const {
    return Choices.lookup({"*", Kind});
  }
  bool hasCommonChoice(llvm::StringRef Kind) const {
    return Choices.contains({"*", Kind});
  }
  /// Returns the choice of F's rule of this kind, or else of the rule for "*".
  llvm::StringRef choice(const llvm::Function &F, llvm::StringRef Kind) const;

  llvm::ArrayRef<llvm::StringRef> lateCallees(llvm::StringRef Caller) const;

  /// Returns the choice of the rule for "FILE:*".
  llvm::StringRef fileChoice(llvm::StringRef File, llvm::StringRef Kind) const {
    return Choices.lookup({(File + ":*").str(), Kind});
  }
  /// Whether rules call a file this, where its name alone would not do.
  bool knowsFile(llvm::StringRef Name) const { return Files.contains(Name); }

  llvm::ArrayRef<llvm::StringRef> options() const { return Options; }
  /// Whether a rule asks for the option, and not only a preset.
  bool hasOwnOption(llvm::StringRef Name) const {
    return llvm::is_contained(options().take_front(NumOwnOptions), Name);
  }
  /// A preset's settings of LLVM's own options, which `options` leaves out.
  llvm::ArrayRef<llvm::StringRef> presetSettings() const { return Settings; }
  bool hasOption(llvm::StringRef Name) const {
    return llvm::is_contained(Options, Name);
  }

private:
  void addRules(const Words &Rules, bool IsPreset);

  bool HasOwnChoices = false, HasMoves = false;
  llvm::StringMap<std::vector<llvm::StringRef>> LateCallees;
  size_t NumOwnOptions = 0;
  llvm::StringSet<> RuleKinds, Files;
  std::vector<llvm::StringRef> Options, Settings;
  /// By function and kind.
  llvm::DenseMap<std::pair<llvm::StringRef, llvm::StringRef>, llvm::StringRef>
      Choices;
};

} // namespace compiler_opt

#endif
