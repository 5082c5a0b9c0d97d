// What a network sees of a function whose optimisation is over.

#ifndef COMPILER_OPT_FUNCTIONFEATURES_H
#define COMPILER_OPT_FUNCTIONFEATURES_H

#include "llvm/IR/Function.h"
#include <string>
#include <vector>

namespace compiler_opt {

const std::vector<std::string> &functionFeatureNames();
std::vector<int64_t> functionFeatures(llvm::Function &F);

} // namespace compiler_opt

#endif
