// Orders functions so that the jumps between them are short, or are not needed.

#ifndef COMPILER_OPT_CHAINS_H
#define COMPILER_OPT_CHAINS_H

#include "BranchCosts.h"

namespace compiler_opt {

struct JumpingFunction {
  int Bytes = 0;
  struct Jump {
    /// Where in its function it ends, and the index of the one that it enters.
    int End;
    unsigned Target;
    /// Whether it is the last thing there, and can be left out.
    bool IsLast;
  };
  llvm::SmallVector<Jump, 2> Jumps;
};

/// Returns lists of indices, each of functions that are to stand in a row.
std::vector<std::vector<unsigned>>
formChains(llvm::ArrayRef<JumpingFunction> Functions, BranchForm Jump);

} // namespace compiler_opt

#endif
