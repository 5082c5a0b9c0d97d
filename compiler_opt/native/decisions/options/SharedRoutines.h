// What AArch64's and RISC-V's shared prologues and epilogues have in common.

#ifndef COMPILER_OPT_SHAREDROUTINES_H
#define COMPILER_OPT_SHAREDROUTINES_H

#include "llvm/CodeGen/MachineFunction.h"

namespace compiler_opt {

/// Whether F makes two calls or more, and so probably saves registers.
bool keepsValuesAcrossCalls(const llvm::Function &F);

/// Returns the jump that ends the block, if its target's name starts with
/// `Routines`.
llvm::MachineInstr *findJumpToRoutine(llvm::MachineBasicBlock &Block,
                                      llvm::StringRef Routines);

/// A function that shares its epilogue ends in a jump, with its frame still up.
/// The outliner takes that jump for a tail call, and would move the calls
/// before it to a function whose unwind rules know of no frame.
///
/// `Routines` is how the names of the shared epilogues begin.
void keepCallsOutOfSharedRoutines(llvm::MachineFunction &MF,
                                  llvm::StringRef Routines);

} // namespace compiler_opt

#endif
