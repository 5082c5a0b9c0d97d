// What Python asks of one compile. plugin_wire.py writes it.

#ifndef COMPILER_OPT_REQUEST_H
#define COMPILER_OPT_REQUEST_H

#include "Network.h"
#include "llvm/ADT/StringRef.h"
#include <optional>
#include <string>

namespace compiler_opt {

/// Decisions that take precedence over the network, sorted by key.
struct RuleTable {
  std::vector<uint64_t> Keys;
  std::vector<uint8_t> Actions;

  std::optional<bool> lookup(uint64_t Key) const;
};

struct Request {
  enum Flag : uint64_t {
    /// Go through MLInlineAdvisor, which alone computes all of LLVM's features.
    Standard = 1,
    /// Compute our own features.
    Extended = 2,
    /// Sample from the policy's distribution instead of taking its best action.
    Sample = 4,
    LogDecisions = 8,
    /// Log the functions that are left, and skip those in KnownFunctions.
    LogFunctions = 16,
    /// Log functions' shapes around each inlining. Needs LogDecisions.
    LogShapes = 32,
    /// End once the log is written, with no object file.
    SkipCodeGeneration = 64,
  };

  uint64_t Flags = 0;
  uint64_t Seed = 0;
  /// The network's inputs. With no network, the heuristic decides.
  std::vector<std::string> FeatureNames;
  Network Net;
  RuleTable Sites;
  RuleTable Callees;
  /// Sorted fingerprints of functions whose size the caller already has.
  std::vector<uint64_t> KnownFunctions;

  bool has(Flag F) const { return Flags & F; }
  static Request parse(llvm::StringRef Bytes);
};

} // namespace compiler_opt

#endif
