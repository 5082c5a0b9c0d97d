// Guesses, with no profile, how much time each block can spare.

#ifndef COMPILER_OPT_BUSYCODE_H
#define COMPILER_OPT_BUSYCODE_H

#include "llvm/CodeGen/MachineFunction.h"

namespace compiler_opt {

enum class Heat : uint8_t {
  /// It may call a routine that returns.
  Cold,
  /// It may take one more jump, on its way to a callee or out of its function.
  Warm,
  Hot,
};
using HeatMap = llvm::DenseMap<const llvm::MachineBasicBlock *, Heat>;

void guessHeat(llvm::MachineFunction &MF, HeatMap &Heats);

} // namespace compiler_opt

#endif
