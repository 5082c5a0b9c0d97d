// A function's shape: the counts from which IR2Native estimates its native
// size.

#ifndef COMPILER_OPT_SHAPE_H
#define COMPILER_OPT_SHAPE_H

#include "Log.h"
#include "llvm/IR/PassManager.h"

namespace compiler_opt {

/// Logs F's shape as it is now, and returns its row in `Output.Shapes`.
uint32_t logShape(llvm::Function &F, llvm::FunctionAnalysisManager &FAM,
                  Log &Output);

/// Logs the shape of every function that M defines.
void logBodies(llvm::Module &M, llvm::FunctionAnalysisManager &FAM, Log &Output,
               std::vector<Log::Body> &Bodies);

} // namespace compiler_opt

#endif
