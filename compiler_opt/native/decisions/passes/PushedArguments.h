// Tells where x86-64 should store the arguments of calls, and not push them.

#ifndef COMPILER_OPT_PUSHED_ARGUMENTS_H
#define COMPILER_OPT_PUSHED_ARGUMENTS_H

#include "llvm/IR/Function.h"

namespace compiler_opt {

/// Once a function with landing pads pushes any argument, LLVM gives each of
/// its calls an unwind instruction. That takes about as many bytes as one push
/// saves. Few functions are like this, too few for a network to learn it from.
bool losesByPushingArguments(const llvm::Function &F);

} // namespace compiler_opt

#endif
