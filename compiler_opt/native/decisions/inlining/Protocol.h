// Inlining's part of a log. protocol.py is the other end.

#ifndef COMPILER_OPT_INLINING_PROTOCOL_H
#define COMPILER_OPT_INLINING_PROTOCOL_H

#include "Request.h"

namespace compiler_opt {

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
