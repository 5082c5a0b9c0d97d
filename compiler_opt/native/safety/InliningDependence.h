// Finds the code that works only as LLVM itself inlines it.

#ifndef COMPILER_OPT_INLININGDEPENDENCE_H
#define COMPILER_OPT_INLININGDEPENDENCE_H

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

/// Returns the names of the functions that are placed or not ordinary, of those
/// that need constants and all that may supply them, and of all that may be
/// inlined into any of these. LLVM's answer for a call depends on what became
/// of the callee, so it is the same only if all of them are left to LLVM.
llvm::StringSet<> findDependentOnInlining(const llvm::Module &M);

} // namespace compiler_opt

#endif
