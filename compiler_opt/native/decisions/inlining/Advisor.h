// Connects the Decider to LLVM's inliner.

#ifndef COMPILER_OPT_ADVISOR_H
#define COMPILER_OPT_ADVISOR_H

#include "Log.h"
#include "Protocol.h"
#include "llvm/Analysis/InlineAdvisor.h"

namespace compiler_opt {

/// Returns a new advisor, which the caller owns. `Output` may be null.
llvm::InlineAdvisor *makeAdvisor(const Request &R, Log *Output, llvm::Module &M,
                                 llvm::ModuleAnalysisManager &MAM,
                                 llvm::FunctionAnalysisManager &FAM,
                                 const llvm::InlineParams &Params,
                                 llvm::InlineContext Context);

} // namespace compiler_opt

#endif
