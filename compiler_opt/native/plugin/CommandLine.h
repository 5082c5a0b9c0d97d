// The arguments of the compiler or linker, which tells a plugin nothing.

#ifndef COMPILER_OPT_COMMANDLINE_H
#define COMPILER_OPT_COMMANDLINE_H

#include "llvm/ADT/ArrayRef.h"

namespace compiler_opt {

/// Response files are expanded. It is empty if it cannot be read.
llvm::ArrayRef<const char *> commandLine();

} // namespace compiler_opt

#endif
