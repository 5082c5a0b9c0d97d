// Counts, roughly, the instructions that a function spends on passing arguments
// under some choice of pins.

#ifndef COMPILER_OPT_PINCOUNTS_H
#define COMPILER_OPT_PINCOUNTS_H

#include "ArgumentFlow.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

/// In hundredths of a copy between registers.
struct PinCosts {
  /// Chosen on Debian's packages, where nearby values did about as well.
  static PinCosts of(const llvm::Triple &Target);

  static constexpr int Copy = 100;
  /// Saving and restoring one more register.
  int Save;
  /// Taking a value out of the pinned register for one call, and back.
  int Eviction;
  /// A tail call that becomes an ordinary one, and the frame if it needs one.
  int Return, Frame;
  /// What a pin must gain, since the counts are rough.
  int Doubt;
  unsigned Registers;
  bool ReturnsInFirst;
};

struct PinCounts {
  PinCounts(const llvm::Function &F, const ArgumentFlow &Flow,
            const PinCosts &Costs,
            llvm::function_ref<int(const llvm::Function *)> PinOf);
  int cost(const PinCosts &Costs) const {
    return Copies * Costs.Copy + Evictions * Costs.Eviction +
           Saves * Costs.Save + Returns * Costs.Return + Frames * Costs.Frame;
  }

  int Copies = 0, Evictions = 0, Saves = 0, Returns = 0, Frames = 0;
  /// For one of the flow's values: the calls that pin it, and those that pin
  /// another while it is still needed.
  struct Tally {
    int Pinned = 0, Crossed = 0;
  };
  llvm::SmallVector<Tally, 64> Tallies;
};

} // namespace compiler_opt

#endif
