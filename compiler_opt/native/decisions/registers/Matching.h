// Two pieces of code that differ only in their registers cannot be outlined. So
// this gives a function the registers that earlier ones had in the same code.

#ifndef COMPILER_OPT_MATCHING_H
#define COMPILER_OPT_MATCHING_H

#include "Colouring.h"
#include "llvm/CodeGen/MachineFunction.h"

namespace compiler_opt {

/// How often each short sequence of instructions has stood in a module's
/// functions so far, by its hash.
using SequenceCounts = llvm::DenseMap<uint64_t, unsigned>;

/// Changes only the colours in `Graph`, and adds the function to `Seen`.
void matchRegisters(const llvm::MachineFunction &MF, Colouring &Graph,
                    const llvm::DenseMap<llvm::Register, unsigned> &NodeOf,
                    SequenceCounts &Seen);

} // namespace compiler_opt

#endif
