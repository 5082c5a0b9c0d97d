// What a policy must leave as LLVM would have it.

#ifndef COMPILER_OPT_SAFETY_H
#define COMPILER_OPT_SAFETY_H

#include "llvm/IR/InstrTypes.h"

namespace compiler_opt {

/// Whether F is hot, is to be kept fast, is not built for size, or is ruled out
/// by -ml-inliner-skip-policy.
bool isKeptFast(const llvm::Function &F);

/// Whether F is that, is placed, or is not ordinary. No rule and no network
/// changes such a function, whatever the policy's limits.
bool isLeftAlone(const llvm::Function &F);

/// Whether speed is the only reason to leave F alone.
bool isOnlyKeptFast(const llvm::Function &F);

/// Whether F must also reach the inliner as it would with no policy.
bool mustInlineAsLLVM(const llvm::Function &F);
bool anyMustInlineAsLLVM(const llvm::Module &M);

/// LLVM's skip policy asks only about the caller; our limits, about both ends.
bool isLeftAlone(const llvm::Function &Caller, const llvm::Function &Callee);
/// The same, before LLVM's own inliner has given each function what it needs.
bool isLeftAlone(const llvm::CallBase &Call);

/// Whether F may come back to itself through tail calls alone. Such a recursion
/// takes no stack, until one of them becomes an ordinary call.
bool isOnTailCallCycle(const llvm::Function &F);

/// Whether assembly may use G by its name. That works, even if G is not marked
/// as used, for as long as LLVM happens to keep it as it is.
bool isNamedInAssembly(const llvm::GlobalValue &G);

/// Whether nothing but a return follows the call.
bool isInTailPosition(const llvm::CallBase &Call);

/// The answers above are remembered until this is called.
void forgetSafetyFacts();

} // namespace compiler_opt

#endif
