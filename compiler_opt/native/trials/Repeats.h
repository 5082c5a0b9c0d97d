// Estimates what the machine outliner will take out of a function.
//
// The outliner is off while functions are measured, since it makes each one's
// size depend on all the others. But a choice that saves two bytes and breaks a
// sequence that stands elsewhere too is a loss. So a real build records which
// sequences of instructions the module repeats, and a measured function is
// credited with those that it still has.

#ifndef COMPILER_OPT_REPEATS_H
#define COMPILER_OPT_REPEATS_H

#include "llvm/CodeGen/MachineModuleInfo.h"

namespace compiler_opt {

/// Appends two hashes for each sequence in MF that could be outlined: that of
/// the sequence, and that of the sequence in this function.
void listSequences(const llvm::MachineModuleInfo &MMI,
                   llvm::MachineFunction &MF, uint64_t Key,
                   std::vector<uint64_t> &Hashes);

/// Goes by the "repeats" of the request that the server started with.
unsigned estimateOutlinedBytes(const llvm::MachineModuleInfo &MMI,
                               llvm::MachineFunction &MF, uint64_t Key);

} // namespace compiler_opt

#endif
