// Within a section the order of functions is ours, and the assembler knows the
// distances between them.

#ifndef COMPILER_OPT_SHAREDSECTIONS_H
#define COMPILER_OPT_SHAREDSECTIONS_H

#include "llvm/CodeGen/MachineFunction.h"

namespace compiler_opt {

/// Whether nothing needs F to have a section, or a start, of its own.
bool mayShareSection(const llvm::Function &F);

/// Moves `Guest` into the section of `Host`, and just before it.
void standBefore(llvm::MachineFunction &Guest, llvm::Function &Host);

/// Whether that was done to each, with one host, or to one with the other.
bool shareSection(const llvm::Function &First, const llvm::Function &Second);

} // namespace compiler_opt

#endif
