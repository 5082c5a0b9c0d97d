// The arguments of the compiler or linker, which tells a plugin nothing.

#ifndef COMPILER_OPT_COMMANDLINE_H
#define COMPILER_OPT_COMMANDLINE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include <optional>

namespace compiler_opt {

/// Response files are expanded. It is empty if it cannot be read.
llvm::ArrayRef<const char *> commandLine();

/// Returns the value of the linker's option at `At`, if it has one of these
/// names.
std::optional<llvm::StringRef>
linkerOption(llvm::ArrayRef<const char *> Arguments, size_t At, char Letter,
             llvm::ArrayRef<llvm::StringRef> Names);

} // namespace compiler_opt

#endif
