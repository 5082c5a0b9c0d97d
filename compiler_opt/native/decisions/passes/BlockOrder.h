// Searches for the order of a function's blocks in which its branches take the
// fewest bytes: by falling through, or by being near enough for a short form.

#ifndef COMPILER_OPT_BLOCKORDER_H
#define COMPILER_OPT_BLOCKORDER_H

#include "BranchCosts.h"
#include <vector>

namespace compiler_opt {

struct LaidBlock {
  /// Without the branches to `Taken` and `Other`.
  int Bytes = 0;
  /// Blocks by index, or -1. With both, the block ends in a condition.
  int Taken = -1, Other = -1;
  BranchForm Conditional = {};
  /// Whether it falls into the next block in a way that cannot be rewritten.
  bool IsGlued = false;
};

class BlockOrder {
public:
  /// The first order is that of `Blocks`, whose first stays first.
  BlockOrder(std::vector<LaidBlock> Blocks, BranchForm Jump);

  /// Tries that many moves, and keeps those that do no harm. The result depends
  /// only on the blocks and the arguments.
  void improve(unsigned Moves, uint64_t Seed);

  const std::vector<int> &order() const { return Current.Order; }
  /// For a block that falls into neither target: whether the condition had
  /// better go to `Other`.
  bool isReversed(int Block) const;

private:
  struct Layout {
    std::vector<int> Order;
    /// By block: where it starts, and what its branches take.
    std::vector<int> Start, BranchBytes;
    int64_t Cost;
  };

  void weigh(Layout &L) const;
  int branchBytes(const Layout &L, int Block, int Next, int &Excess) const;
  bool fallsThrough(int Position) const;

  std::vector<LaidBlock> Blocks;
  BranchForm Jump;
  Layout Current;
};

} // namespace compiler_opt

#endif
