// Finds the sequences that are worth sharing. A sequence grows backwards from
// its last atom, and takes any earlier one that may be moved down to it. So it
// is found in whatever order its atoms were scheduled, and with others between.

#ifndef COMPILER_OPT_PATTERNS_H
#define COMPILER_OPT_PATTERNS_H

#include "Atoms.h"

namespace compiler_opt {

/// The atoms of one copy of a sequence, in the order of the routine.
using Occurrence = llvm::SmallVector<const Atom *, 8>;
using Pattern = std::vector<Occurrence>;

struct RoutineCosts {
  int Call, Return;
  /// What a call at the end saves by becoming a jump.
  int ShorterJump;
};

/// The sequences that have routines, by their tokens from the last to the
/// first.
class RoutineTree {
public:
  using Node = unsigned;
  static constexpr Node Root = 1, Nowhere = 0;

  Node child(Node Parent, unsigned Token) const {
    return Children.lookup({Parent, Token});
  }
  bool hasRoutine(Node At) const { return Routines[At]; }
  /// It is null until it is set.
  llvm::Function *&routineOf(const Occurrence &Copy);

private:
  llvm::DenseMap<std::pair<Node, unsigned>, Node> Children;
  std::vector<llvm::Function *> Routines = {nullptr, nullptr};
};

/// Each saves bytes, and no two occurrences overlap.
std::vector<Pattern> choosePatterns(llvm::ArrayRef<Atom> Atoms,
                                    RoutineCosts Costs,
                                    const RoutineTree &Known);

} // namespace compiler_opt

#endif
