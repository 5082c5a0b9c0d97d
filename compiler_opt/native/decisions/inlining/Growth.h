// Estimates of what inlining adds to the code, in about instructions. They only
// combine other features, but a small network cannot learn such products.

#ifndef COMPILER_OPT_GROWTH_H
#define COMPILER_OPT_GROWTH_H

#include "Features.h"

namespace compiler_opt {

// As in Features.h, a name's meaning never changes.
// clang-format off
#define GROWTH_FIELDS(M)                                                       \
  M(is_removable)            /* once every use is inlined */                   \
  M(original_uses)                                                             \
  /* At this call. */                                                          \
  M(site_growth)             /* the callee's size, less the call's */          \
  M(site_growth_by_cost)     /* the heuristic's view, without its penalty */   \
  M(site_simplification)                                                       \
  /* If every use is inlined, and the callee then goes if it can. */           \
  M(total_growth)                                                              \
  M(total_growth_by_cost)                                                      \
  M(total_growth_with_penalty)                                                 \
  M(total_growth_after_wrappers)                                               \
  M(total_growth_from_start)                                                   \
  M(total_growth_at_best)                                                      \
  M(growth_per_use)          /* in quarters */                                 \
  M(growth_per_use_by_cost)
// clang-format on

struct Growth {
#define DECLARE(Name) int64_t Name = 0;
  GROWTH_FIELDS(DECLARE)
#undef DECLARE
};

Growth estimateGrowth(const SiteFeatures &Site, const FunctionSummary &Callee);

} // namespace compiler_opt

#endif
