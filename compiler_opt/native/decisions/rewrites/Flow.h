// A function as the network for rewrites sees it, whether it is still IR or is
// machine code: operations in blocks, and where each one's value is live.

#ifndef COMPILER_OPT_FLOW_H
#define COMPILER_OPT_FLOW_H

#include "llvm/ADT/SmallVector.h"
#include <vector>

namespace compiler_opt {

/// Past this many in a function, liveness takes long to work out.
inline constexpr unsigned MaxDescribedInstructions = 6000;

/// Operations and blocks go by their indices, and a value by its operation.
struct Flow {
  /// A phi needs its value at the end of a predecessor, which is its `Place`.
  struct Use {
    unsigned User, Place;
  };
  struct Op {
    /// A hash of the opcode.
    uint64_t Token = 0;
    unsigned Block = 0, Bits = 0;
    int64_t Immediate = 0;
    bool IsCall = false, IsPhi = false, IsCheap = false, Loads = false,
         Stores = false, NamesGlobal = false, NamesSlot = false;
    /// Whether the calling convention says which register it reads or writes.
    bool IsFixed = false;
    llvm::SmallVector<unsigned, 2> Operands;
    llvm::SmallVector<Use, 2> Uses;

    /// How many values are live after it, and how many calls come before it.
    unsigned Pressure = 0, CallsBefore = 0;
    /// Its value is live after each operation of these half-open ranges.
    llvm::SmallVector<std::pair<unsigned, unsigned>, 1> Ranges;
    unsigned Length = 0, CallsCrossed = 0, PeakPressure = 0, PeakAtCalls = 0;
  };
  /// The last operation of each block only marks its end.
  struct Block {
    unsigned First = 0, Last = 0, LoopDepth = 0;
    llvm::SmallVector<unsigned, 2> Predecessors, Successors;
  };

  std::vector<Op> Ops;
  std::vector<Block> Blocks;
  unsigned PeakPressure = 0, PeakAtCalls = 0, CallsAtPeak = 0;

  void startBlock(unsigned LoopDepth);
  Op &addOp();
  void endBlock();
  void addEdge(unsigned From, unsigned To);
  void addUse(unsigned Value, Use By);
  /// Fills in the rest, once all of those are added.
  void analyse();

  bool isLiveBefore(unsigned Value, unsigned Place) const;
  unsigned callsIn(unsigned First, unsigned Last) const {
    return Ops[Last].CallsBefore - Ops[First].CallsBefore;
  }
};

} // namespace compiler_opt

#endif
