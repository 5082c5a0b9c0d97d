// Reports on the functions that optimisation left.

#ifndef COMPILER_OPT_MEASURE_H
#define COMPILER_OPT_MEASURE_H

#include "Engine.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

/// Whether other modules may define F too, and the linker will keep one copy.
inline bool isShared(const llvm::Function &F) {
  return F.hasLinkOnceLinkage() || (F.hasWeakLinkage() && F.hasComdat());
}

/// Writes the log of a compile that goes on as usual. If asked, it lists the
/// functions, and has `TM` write their frames.
void report(llvm::Module &M, llvm::TargetMachine *TM);

/// Lists the functions, generates code for those whose size is not yet known,
/// writes the log, and ends the process.
[[noreturn]] void measureAndExit(llvm::Module &M,
                                 llvm::ArrayRef<Candidate> Candidates,
                                 llvm::TargetMachine &TM);

} // namespace compiler_opt

#endif
