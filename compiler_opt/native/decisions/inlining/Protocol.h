// Inlining's part of a request and of a log. protocol.py is the other end.

#ifndef COMPILER_OPT_INLINING_PROTOCOL_H
#define COMPILER_OPT_INLINING_PROTOCOL_H

#include "Request.h"

namespace compiler_opt {

enum class Mode : uint64_t {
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

inline bool hasMode(const Request &R, Mode M) {
  return R.number("inlining.mode") & uint64_t(M);
}

struct DecisionRecord {
  uint64_t Site, Caller, Callee;
  /// How many calls from this caller to this callee were asked about before.
  uint32_t Rank;
  /// `Unprompted` is the answer with no named rule, and `IsFree` whether the
  /// other one was allowed.
  uint8_t Action, Inlined, Unprompted, IsFree;
};

/// Rows of IR2Native's features: the caller's, and the callee's if this was its
/// last use.
struct InliningRecord {
  static constexpr uint32_t None = UINT32_MAX;
  uint32_t Decision = None, Before = None, After = None, Removed = None;
};

} // namespace compiler_opt

#endif
