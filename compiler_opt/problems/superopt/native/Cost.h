// Scores a program against the target on test cases.

#ifndef SUPEROPT_COST_H
#define SUPEROPT_COST_H

#include "Machine.h"

namespace superopt {

/// Shared. In the order of cost.TERMS.
struct Terms {
  int64_t Binsize, Size, Latency, Measured, Correctness, SseAvx, Nongoal;
};

/// Shared. One step of an expression in postfix order.
struct Token {
  // clang-format off
  enum : int64_t {
    Number, Term, Or, And, Less, LessEqual, Greater, GreaterEqual, ShiftLeft,
    ShiftRight, Equal, Plus, Minus, Times, Divide, Modulo
  } Kind;
  // clang-format on
  int64_t Value;
};
constexpr int MaxTokens = 256;

/// Shared. Bits of a location that must end as the target leaves them.
struct Output {
  uint64_t Mask;
  uint32_t Location;
  /// Whether the right bits in another register earn most of the credit.
  uint32_t Relaxed;
};

/// Shared. What makes a program right, and what it costs.
struct Goal {
  const Output *Outputs;
  const Token *Expression;
  const uint64_t *NongoalHashes;
  int32_t NumOutputs, NumTokens, NumNongoals;
  /// Whether more test cases can only raise the cost.
  int32_t Monotone;
  uint64_t DefinedIn[2], TargetWrites[2];
};

/// Shared. Inputs is [block][location] and Expected is [block][output], where a
/// block is eight cases.
struct Cases {
  const Lanes *Inputs, *Expected;
  int64_t Count;
};

int64_t evaluate(const Goal &G, const Terms &T);

class Scorer {
public:
  Scorer(const Architecture &Arch, const Goal &G);

  bool analyse(const Program &P, Dataflow &Flow) const {
    return Flow.analyse(P, DefinedIn, LiveOut);
  }
  /// Returns the cost, with correctness multiplied by Strictness; or, once it
  /// is sure to exceed Bound, some value that does.
  int64_t score(const Program &P, const Dataflow &Flow, const Cases &On,
                int64_t Strictness, double Bound, Terms &T);
  /// Returns the first case that P gets wrong, or -1.
  int64_t findFailure(const Program &P, const Dataflow &Flow, const Cases &On);

  /// How many times a block of cases has been run.
  int64_t BlocksRun = 0;

private:
  Lanes errors(const Program &P, const Dataflow &Flow, const Cases &On,
               int64_t Block);
  Lanes distance(int Location, const Output *Wanted, const Lanes *Expected,
                 int Words) const;

  const Architecture &Arch;
  const Goal &G;
  Locations DefinedIn, TargetWrites, LiveOut = 0;
  Machine M;
};

} // namespace superopt

#endif
