// AArch64's shared prologues and epilogues, which an option of LLVM's turns on.

#ifndef COMPILER_OPT_SHAREDPROLOGUES_H
#define COMPILER_OPT_SHAREDPROLOGUES_H

#include "llvm/IR/Module.h"

namespace compiler_opt {

inline constexpr llvm::StringRef SharedProloguesOption =
    "-homogeneous-prolog-epilog";

/// Whether this LLVM lets us keep the routines inside the binary.
bool canSharePrologues();

/// Whether every function that the option would reach can take the routines.
bool maySharePrologues(const llvm::Module &M);

} // namespace compiler_opt

#endif
