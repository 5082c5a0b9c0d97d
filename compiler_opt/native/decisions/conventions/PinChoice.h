// Chooses which parameter of each function to pin, by counting the copies
// between registers that it and its callers would then need.

#ifndef COMPILER_OPT_PINCHOICE_H
#define COMPILER_OPT_PINCHOICE_H

#include "llvm/IR/Module.h"

namespace compiler_opt {

/// Returns at most one of each function's `Offered`, all of whose callers must
/// be in sight.
std::vector<llvm::Argument *>
choosePins(const llvm::Module &M, llvm::ArrayRef<llvm::Argument *> Offered);

} // namespace compiler_opt

#endif
