// The extended features: what we can see of a call site beyond LLVM's 38.

#ifndef COMPILER_OPT_FEATURES_H
#define COMPILER_OPT_FEATURES_H

#include "FunctionSummary.h"
#include "llvm/IR/InstrTypes.h"
#include <string>
#include <vector>

namespace compiler_opt {

// Stored policies bind to these names, so a meaning never changes: add a new
// feature instead. None may depend on the order of a use list.
// clang-format off
#define SITE_FIELDS(M)                                                         \
  M(heuristic_cost)          /* less any last-call bonus */                    \
  M(heuristic_threshold)                                                       \
  /* The callee's uses. */                                                     \
  M(uses)                                                                      \
  M(address_taken)                                                             \
  M(uses_in_caller)                                                            \
  M(distinct_callers)                                                          \
  M(uses_as_invoke)                                                            \
  M(uses_with_constants)                                                       \
  M(uses_with_allocas)                                                         \
  M(uses_in_shared)                                                            \
  M(uses_in_std)                                                               \
  M(uses_in_wrappers)        /* one-block functions that may vanish */         \
  M(uses_after_wrappers)     /* with such functions' own uses counted */       \
  M(uses_refused)            /* in functions where it was already refused */   \
  M(times_inlined)                                                             \
  M(times_refused)                                                             \
  /* The caller. */                                                            \
  M(caller_uses)                                                               \
  M(caller_address_taken)                                                      \
  M(caller_growth)           /* code size inlined into it so far */            \
  M(caller_refusals)                                                           \
  /* The call. */                                                              \
  M(is_invoke)                                                                 \
  M(is_tail)                                                                   \
  M(is_noreturn)                                                               \
  M(in_entry_block)                                                            \
  M(in_landing_pad)                                                            \
  M(before_unreachable)                                                        \
  M(result_uses)                                                               \
  M(result_tested)                                                             \
  M(number_arguments)                                                          \
  M(global_arguments)                                                          \
  M(alloca_arguments)                                                          \
  M(alloca_other_calls)      /* that take the least shared of the allocas */   \
  M(forwarded_arguments)     /* the caller's own, in the same position */      \
  M(offset_arguments)                                                          \
  M(loaded_arguments)                                                          \
  M(memory_arguments)        /* byval or sret */                               \
  M(constant_argument_uses)  /* in the callee */
// clang-format on

struct SiteFeatures {
#define DECLARE(Name) int64_t Name = 0;
  SITE_FIELDS(DECLARE)
#undef DECLARE
};

/// Fills in what the IR alone tells. `WasRefusedIn` says whether a call to the
/// callee was kept in a given function.
void describeSite(const llvm::CallBase &Call,
                  llvm::function_ref<bool(const llvm::Function &)> WasRefusedIn,
                  SiteFeatures &Site);

void appendExtendedNames(std::vector<std::string> &Names);
void appendExtendedValues(const SiteFeatures &Site,
                          const FunctionSummary &Callee,
                          const FunctionSummary &Caller,
                          std::vector<int64_t> &Values);

} // namespace compiler_opt

#endif
