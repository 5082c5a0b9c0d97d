// Chooses among one function's sites, at one stage, and rewrites them.

#ifndef COMPILER_OPT_REWRITER_H
#define COMPILER_OPT_REWRITER_H

#include "Foresight.h"

namespace compiler_opt {

/// Follows the steps of `Choice`. Returns whether the function has changed.
bool rewrite(const llvm::Function &F, Rewritable &Code, unsigned Stage,
             llvm::StringRef Choice, const Foresight &Net);

} // namespace compiler_opt

#endif
