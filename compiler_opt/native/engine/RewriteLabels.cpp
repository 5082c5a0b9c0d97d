// Measures single rewrites, for the network that chooses them to learn from.

#include "Engine.h"
#include "Keys.h"
#include "PinTrials.h"
#include "RewriteSite.h"
#include "Rewriting.h"
#include "Server.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// In instructions. A label costs a whole function's code, so a larger function
// than this gets fewer.
constexpr int64_t UsualLabelledCost = 250;

void logSample(Engine &E, const Result &New, const Sample &Made) {
  if (!Made.NumSites || !New.Code.Bytes)
    return;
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

/// Logs what each saved, and returns how many sites each was drawn from.
std::vector<size_t> logSamples(Engine &E, ArrayRef<Variant> Variants) {
  std::vector<size_t> Counts;
  for (const Result &New : E.measure(Variants)) {
    logSample(E, New, New.Code.Rewritten);
    Counts.push_back(New.Code.Rewritten.NumSites);
  }
  return Counts;
}

size_t labelsWanted(const Engine &E, const Candidate &C) {
  if (!C.IsFree || !C.IsOurs)
    return 0;
  return (E.Effort - 1) * UsualLabelledCost /
         std::max(C.Cost, UsualLabelledCost);
}

void labelPins(Engine &E, Module &M, const TargetMachine &TM) {
  std::vector<Variant> Variants;
  std::vector<Sample> Samples;
  for (auto &[F, Trials] : listPinTrials(M, TM)) {
    const Candidate *C = E.find(F);
    if (!C)
      continue;
    size_t Count = std::min(labelsWanted(E, *C), Trials.size());
    for (size_t Index : seq(Count)) {
      std::swap(Trials[Index], Trials[Index + E.random(mix(C->Key, Index)) %
                                                  (Trials.size() - Index)]);
      Variants.push_back(C->Best.Of);
      Variants.back().Own[PinKind] = Trials[Index].Choice;
      Samples.push_back(std::move(Trials[Index].Reversed));
    }
  }
  for (auto [New, Made] : zip_equal(E.measure(Variants), Samples))
    logSample(E, New, Made);
}

} // namespace

void labelRewrites(Engine &E, Module &M, const TargetMachine &TM) {
  labelPins(E, M, TM);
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
    size_t Wanted = labelsWanted(E, C) / NumRewriteStages;
    for (size_t Rank = 1; Rank < std::min(Wanted, NumSites); ++Rank)
      Others.push_back(Sampling(C, Index % NumRewriteStages, Rank));
  }
  logSamples(E, Others);
}

} // namespace compiler_opt
