// What a network sees of a function whose optimisation is over.

#ifndef COMPILER_OPT_FUNCTIONFEATURES_H
#define COMPILER_OPT_FUNCTIONFEATURES_H

#include "llvm/IR/Function.h"
#include <string>
#include <vector>

namespace compiler_opt {

// Of inlining a function late, at some of its calls. They are 0 for a move.
// clang-format off
#define CALL_FIELDS(M)                                                         \
  M(late_sites) M(late_callers) M(late_caller_instructions)                    \
  M(late_removes)      /* whether the function then goes */                    \
  M(late_bytes) M(late_frame) M(late_references) /* of its measured code */    \
  M(late_margin) M(late_best_margin) /* the inliner's, in tenths */            \
  M(late_unasked)      /* calls for which it has none */                       \
  M(late_constants) M(late_locals) /* arguments at those calls */              \
  M(late_constant_uses) M(late_local_uses) /* of them, in the function */      \
  M(late_invokes) M(late_tail_calls) M(late_unused_results)                    \
  M(late_tested_results)
// clang-format on

struct CallFeatures {
#define DECLARE(Name) int64_t Name = 0;
  CALL_FIELDS(DECLARE)
#undef DECLARE
};

/// Fills those in, among a function's features.
void setCallFeatures(const CallFeatures &Calls, std::vector<int64_t> &Features);

const std::vector<std::string> &functionFeatureNames();
std::vector<int64_t> functionFeatures(llvm::Function &F);

} // namespace compiler_opt

#endif
