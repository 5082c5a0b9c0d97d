#include "Growth.h"
#include <algorithm>

namespace compiler_opt {
namespace {

// LLVM's defaults. They are fixed here, since stored policies rely on them.
constexpr int64_t CostPerInstruction = 5;
// The part of LLVM's charge for a call that is not code, in instructions.
constexpr int64_t CallPenalty = 4;
// A call and a return.
constexpr int64_t CallSize = 2;
// A function's prologue, epilogue and unwind entry: typically, and at most.
constexpr int64_t Overhead = 8, LargeOverhead = 14;

} // namespace

Growth estimateGrowth(const SiteFeatures &Site, const FunctionSummary &Callee) {
  Growth G;
  G.is_removable = (Callee.is_local || Callee.is_shared) &&
                   !Site.address_taken && !Site.uses_refused;
  G.original_uses = Site.uses + Site.times_inlined;

  int64_t Cost = Site.heuristic_cost / CostPerInstruction;
  G.site_growth = Callee.code_size - Callee.arguments - CallSize;
  G.site_growth_by_cost = Cost - CallPenalty * Callee.calls;
  G.site_simplification = G.site_growth - G.site_growth_by_cost;

  auto Total = [&](int64_t Each, int64_t Uses, int64_t Extra = Overhead) {
    return Each * Uses - G.is_removable * (Callee.code_size + Extra);
  };
  G.total_growth = Total(G.site_growth, Site.uses);
  G.total_growth_by_cost = Total(G.site_growth_by_cost, Site.uses);
  G.total_growth_with_penalty = Total(Cost, Site.uses);
  G.total_growth_after_wrappers =
      Total(G.site_growth, Site.uses_after_wrappers);
  G.total_growth_from_start = Total(G.site_growth, G.original_uses);
  G.total_growth_at_best = Total(G.site_growth - 1, Site.uses, LargeOverhead);
  int64_t Uses = std::max<int64_t>(Site.uses, 1);
  G.growth_per_use = 4 * G.total_growth / Uses;
  G.growth_per_use_by_cost = 4 * G.total_growth_by_cost / Uses;
  return G;
}

} // namespace compiler_opt
