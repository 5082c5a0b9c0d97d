// Lists the functions that inlining left, and spares the rest of the compiler
// those whose size is already known.

#ifndef COMPILER_OPT_CENSUS_H
#define COMPILER_OPT_CENSUS_H

#include "Log.h"
#include "Request.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

/// The module that remains is for measuring, and cannot be linked.
void takeCensus(llvm::Module &M, const Request &R, Log &Output);

} // namespace compiler_opt

#endif
