// Counts what is in a function's body.

#ifndef COMPILER_OPT_FUNCTIONSUMMARY_H
#define COMPILER_OPT_FUNCTIONSUMMARY_H

#include "Measure.h"
#include "llvm/IR/PassManager.h"

namespace compiler_opt {

// Each is a feature twice, as callee_NAME and caller_NAME.
// clang-format off
#define SUMMARY_FIELDS(M)                                                      \
  M(instructions)                                                              \
  M(blocks)                                                                    \
  M(code_size)         /* the target's estimate */                             \
  M(calls)             /* to anything but intrinsics, invokes included */      \
  M(call_arguments)                                                            \
  M(defined_calls)     /* to functions with a body here */                     \
  M(throwing_calls)    /* calls that inlining may turn into invokes */         \
  M(noreturn_calls)                                                            \
  M(indirect_calls)                                                            \
  M(invokes)                                                                   \
  M(memory_intrinsics)                                                         \
  M(allocas)                                                                   \
  M(loads)                                                                     \
  M(stores)                                                                    \
  M(branches)          /* conditional ones */                                  \
  M(switch_cases)                                                              \
  M(phis)                                                                      \
  M(landing_pads)                                                              \
  M(resumes)                                                                   \
  M(globals)           /* operands that name data or a function's address */   \
  M(float_operations)                                                          \
  M(vector_operations)                                                         \
  M(argument_uses)                                                             \
  M(arguments)                                                                 \
  M(returns_value)                                                             \
  M(is_local)                                                                  \
  M(is_shared)         /* the linker keeps one of many copies */               \
  M(is_external_copy)  /* available_externally */                              \
  M(is_nounwind)                                                               \
  M(is_hinted)                                                                 \
  M(is_std)            /* in the C++ standard library's namespaces */
// clang-format on

struct FunctionSummary {
#define DECLARE(Name) int64_t Name = 0;
  SUMMARY_FIELDS(DECLARE)
#undef DECLARE
};

/// An analysis, so that the pass manager drops a summary when its function
/// changes. The inliner does so only once it is through with a caller.
struct SummaryAnalysis : llvm::AnalysisInfoMixin<SummaryAnalysis> {
  using Result = FunctionSummary;
  static llvm::AnalysisKey Key;
  Result run(llvm::Function &F, llvm::FunctionAnalysisManager &FAM);
};

bool isInStandardLibrary(const llvm::Function &F);

} // namespace compiler_opt

#endif
