// Measures single rewrites, for the network that chooses them to learn from.

#include "Engine.h"
#include "RewriteSite.h"
#include "Rewriting.h"
#include "Server.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// In instructions. A label costs a whole function's code, so a larger function
// than this gets fewer.
constexpr int64_t UsualLabelledCost = 250;

/// Logs what each saved, and returns how many sites each was drawn from.
std::vector<size_t> logSamples(Engine &E, ArrayRef<Variant> Variants) {
  std::vector<size_t> Counts;
  for (const Result &New : E.measure(Variants)) {
    const Sample &Made = New.Code.Rewritten;
    Counts.push_back(Made.NumSites);
    if (!Made.NumSites || !New.Code.Bytes)
      continue;
    int64_t Saved = E.find(New.Of.F)->Best.Bytes - New.Bytes;
    if (!New.IsAllowed)
      Saved = std::min<int64_t>(Saved, -1);
    append_range(output()->table<float>(tables::RewritesObservations),
                 Made.Features);
    output()->addWord(tables::RewritesActions, Made.Action);
    output()
        ->table<int64_t>(tables::RewritesSavings)
        .push_back(Made.IsMade ? Saved : -Saved);
  }
  return Counts;
}

} // namespace

void labelRewrites(Engine &E) {
  auto Sampling = [&](const Candidate &C, unsigned Stage, size_t Rank) {
    Variant V = C.Best.Of;
    std::string &Choice = V.Own[RewriteKind];
    Choice += Choice.empty() ? "" : ",";
    Choice += samplingStep(Stage, Rank, E.random(C.Key));
    return V;
  };
  std::vector<Variant> Firsts, Others;
  for (const Candidate &C : E.Candidates)
    if (C.IsFree && C.IsOurs && C.Cost <= int64_t(E.Effort) * UsualLabelledCost)
      for (unsigned Stage = 0; Stage < NumRewriteStages; ++Stage)
        Firsts.push_back(Sampling(C, Stage, 0));
  for (auto [Index, NumSites] : enumerate(logSamples(E, Firsts))) {
    const Candidate &C = *E.find(Firsts[Index].F);
    size_t Wanted = (E.Effort - 1) * UsualLabelledCost / NumRewriteStages /
                    std::max(C.Cost, UsualLabelledCost);
    for (size_t Rank = 1; Rank < std::min(Wanted, NumSites); ++Rank)
      Others.push_back(Sampling(C, Index % NumRewriteStages, Rank));
  }
  logSamples(E, Others);
}

} // namespace compiler_opt
