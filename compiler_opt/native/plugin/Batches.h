// Runs steps in the midst of code generation, which splits it in two: every
// function goes through the first part before any goes through the second, and
// is emitted. Meanwhile its machine code takes some 1.2 kB an instruction,
// which doubles the memory of a large link.
//
// So a large module may go in batches. When one is full, the first part runs
// the steps on it, and calls the second part itself.

#ifndef COMPILER_OPT_BATCHES_H
#define COMPILER_OPT_BATCHES_H

#include "CodeSteps.h"

namespace compiler_opt {

void insertSteps(llvm::TargetPassConfig &Config, llvm::AnalysisID After,
                 std::vector<CodeStep> Steps, bool SparesMemory);

} // namespace compiler_opt

#endif
