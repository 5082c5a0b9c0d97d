// Lists the functions that optimisation left, and spares code generation those
// whose size is already known.

#ifndef COMPILER_OPT_MEASURE_H
#define COMPILER_OPT_MEASURE_H

#include "Log.h"
#include "Request.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

/// Whether other modules may define F too, and the linker will keep one copy.
inline bool isShared(const llvm::Function &F) {
  return F.hasLinkOnceLinkage() || (F.hasWeakLinkage() && F.hasComdat());
}

/// The module that remains is for measuring, and cannot be linked.
void prepareToMeasure(llvm::Module &M, const Request &R, Log &Output);

} // namespace compiler_opt

#endif
