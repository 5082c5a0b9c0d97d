// AArch64's shared prologues and epilogues, which an option of LLVM's turns on.

#ifndef COMPILER_OPT_SHAREDPROLOGUES_H
#define COMPILER_OPT_SHAREDPROLOGUES_H

#include "llvm/ADT/StringRef.h"

namespace compiler_opt {

inline constexpr llvm::StringRef SharedProloguesOption =
    "-homogeneous-prolog-epilog";

/// Whether this LLVM lets us keep the routines inside the binary.
bool canSharePrologues();

} // namespace compiler_opt

#endif
