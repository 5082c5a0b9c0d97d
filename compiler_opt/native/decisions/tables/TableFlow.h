// Follows the address of a table to every load that may read it.

#ifndef COMPILER_OPT_TABLEFLOW_H
#define COMPILER_OPT_TABLEFLOW_H

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"

namespace compiler_opt {

/// The offsets `First + N * Stride` from the start of a table.
struct Offsets {
  int64_t First = 0, Stride = 0;
  bool operator<(const Offsets &Other) const {
    return std::tie(First, Stride) < std::tie(Other.First, Other.Stride);
  }
};

/// What an element adds to its base: each index, or 1 for null, times a scale.
llvm::SmallVector<std::pair<llvm::Value *, int64_t>>
termsOf(const llvm::GEPOperator &Element, const llvm::DataLayout &Layout);

/// Tables that the same code reads, and that nothing else can see or change.
struct TableFamily {
  std::vector<llvm::GlobalVariable *> Tables;
  /// Each value that points into them, and is never any other address but null.
  /// A function stands for what it returns.
  llvm::MapVector<llvm::Value *, Offsets> Pointers;
  std::vector<llvm::LoadInst *> Loads;
};

/// Returns nothing if an address gets out of sight. Adds what it visits to
/// `Seen`, and gives up on meeting what was there, so all calls together take
/// linear time.
std::optional<TableFamily> findFamily(llvm::GlobalVariable &Table,
                                      llvm::DenseSet<llvm::Value *> &Seen);

} // namespace compiler_opt

#endif
