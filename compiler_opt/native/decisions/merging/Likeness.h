// Finds functions that have the same instructions, and differ at most in some
// constants and callees.

#ifndef COMPILER_OPT_LIKENESS_H
#define COMPILER_OPT_LIKENESS_H

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/Function.h"
#include <map>

namespace compiler_opt {

struct AlikeFunctions {
  llvm::SmallVector<llvm::Function *, 4> Members;
  /// An instruction and an operand, by their numbers.
  using Place = std::pair<unsigned, unsigned>;
  /// What each member has at some places.
  using Column = llvm::SmallVector<llvm::Constant *, 4>;
  std::vector<std::pair<Column, llvm::SmallVector<Place>>> Constants, Callees;

  /// One for each column of constants, and one that chooses among the callees.
  size_t parameters() const { return Constants.size() + !Callees.empty(); }
};

/// Returns the sets of two or more that need at most so many new parameters.
std::vector<AlikeFunctions>
findAlike(llvm::ArrayRef<llvm::Function *> Functions, size_t MaxParameters);

/// Has `Into` promise only what `Other` does too. They must be alike.
void keepCommonPromises(llvm::Function &Into, const llvm::Function &Other);

} // namespace compiler_opt

#endif
