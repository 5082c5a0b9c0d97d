// Writes one function that does the work of several that are alike.

#ifndef COMPILER_OPT_MERGEDBODY_H
#define COMPILER_OPT_MERGEDBODY_H

#include "Likeness.h"

namespace compiler_opt {

/// It takes the members' parameters, and then what tells them apart.
llvm::Function &createMerged(const AlikeFunctions &Set);

/// Replaces the body of `Thunk` by a call that does what that member does.
void forwardToMerged(llvm::Function &Thunk, llvm::Function &Merged,
                     const AlikeFunctions &Set, unsigned Member);

} // namespace compiler_opt

#endif
