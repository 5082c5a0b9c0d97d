// What every transformation assumes of a function: that only the rules of its
// language say what it does, and that it is entered and left in the usual way.

#ifndef COMPILER_OPT_ORDINARY_H
#define COMPILER_OPT_ORDINARY_H

#include "llvm/IR/Module.h"

namespace compiler_opt {

/// Whether F has the C calling convention, and is no interrupt handler, naked
/// function or other entry with a prologue of its own.
bool hasOrdinaryEntry(const llvm::Function &F);

/// Whether nothing in F can tell where its code, its frame or its caller is.
/// Its assembly must be a few instructions on registers of the compiler's
/// choosing, which may be moved or copied.
bool hasOrdinaryBody(const llvm::Function &F);

/// Whether F holds something that is wrong or does not compile unless inlining
/// makes a value constant: an immediate of assembly, a call of a function with
/// the attribute `error`, or __builtin_constant_p.
bool needsConstants(const llvm::Function &F);

/// Whether F has arithmetic that, unless it is folded, may become a call to the
/// compiler's run-time library.
bool mayCallRuntime(const llvm::Function &F);

/// Whether a declaration may be an assertion for the linker: a function that
/// exists nowhere, whose calls all vanish once their callers are inlined.
bool mayBeLinkAssertion(const llvm::Function &Declaration);

/// Whether F is a body for inlining alone, as C's `inline` gives, of a function
/// that may be defined nowhere.
bool mayLackDefinition(const llvm::Function &F);

/// Whether inlining the call changes nothing but its cost. Otherwise another
/// binary may replace the callee, or the two ends are guarded or traced
/// differently.
bool isOrdinaryEdge(const llvm::Function &Caller, const llvm::Function &Callee);

/// Keeps the outliner from the functions that it is known to get wrong, in
/// which any change may make it find a repeat.
void guardAgainstOutliner(llvm::Module &M);

} // namespace compiler_opt

#endif
