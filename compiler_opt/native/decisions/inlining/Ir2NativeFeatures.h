// The counts from which IR2Native estimates a function's native size.

#ifndef COMPILER_OPT_IR2NATIVEFEATURES_H
#define COMPILER_OPT_IR2NATIVEFEATURES_H

#include "Log.h"
#include "llvm/IR/PassManager.h"

namespace compiler_opt {

/// Logs F's features as they are now, and returns their row.
uint32_t logEstimatorFeatures(llvm::Function &F,
                              llvm::FunctionAnalysisManager &FAM, Log &Output);

/// Logs those of every function that M defines, and lists their rows in
/// `Table`.
void logBodies(llvm::Module &M, llvm::FunctionAnalysisManager &FAM, Log &Output,
               llvm::StringRef Table);

} // namespace compiler_opt

#endif
