#include "Decider.h"
#include "Features.h"
#include "Ir2NativeFeatures.h"
#include "Keys.h"
#include <cmath>

using namespace llvm;

namespace compiler_opt {

Decider::Decider(const Request &R, Log *Output, FunctionAnalysisManager &FAM,
                 std::vector<std::string> Names)
    : IsExtended(hasMode(R, Mode::Extended)), Samples(hasMode(R, Mode::Sample)),
      LogsEstimatorFeatures(hasMode(R, Mode::LogEstimatorFeatures)),
      Net(R.network("inlining")), Sites(R, "inlining.sites"),
      Callees(R, "inlining.callees"),
      Output(hasMode(R, Mode::LogDecisions) ? Output : nullptr), FAM(FAM),
      Random(R.number("inlining.seed")) {
  Names.push_back("inlining_default");
  if (IsExtended)
    appendExtendedNames(Names);
  for (StringRef Name : Net.Features) {
    Columns.push_back(find(Names, Name) - Names.begin());
    if (Columns.back() == Names.size())
      report_fatal_error("compiler-opt: the policy needs feature '" +
                             Twine(Name) + "', which this LLVM lacks",
                         /*gen_crash_diag=*/false);
  }
  if (Output && Output->table<char>("inlining.features").empty())
    for (StringRef Name : Names)
      Output->addWord("inlining.features", Name);
}

Decider::Choice Decider::decide(CallBase &Call, std::vector<int64_t> Values,
                                const Heuristic &Default) {
  Choice C{Default.Inline, functionKey(*Call.getCaller()),
           functionKey(*Call.getCalledFunction()), 0, 0};
  uint64_t Pair = mix(C.Caller, C.Callee);
  uint64_t Site = mix(Pair, TimesAsked[Pair]++);
  Values.push_back(Default.Inline);
  if (IsExtended)
    appendExtended(Call, Default, C, Values);

  if (std::optional<bool> Rule = Sites.lookup(Site))
    C.Inline = *Rule;
  else if (std::optional<bool> Rule = Callees.lookup(C.Callee))
    C.Inline = *Rule;
  else if (!Net.Layers.empty())
    C.Inline = askNetwork(Values);

  if (!C.Inline) {
    ++Histories[C.Callee].TimesRefused;
    ++Histories[C.Caller].Refusals;
    Refused.insert(Pair);
  }
  if (Output) {
    auto &Decisions = Output->table<DecisionRecord>("inlining.decisions");
    C.LogIndex = Decisions.size();
    Decisions.push_back({Site, C.Caller, C.Callee, C.Inline, false});
    append_range(Output->table<int64_t>("inlining.observations"), Values);
    Output->Borrowed.insert(C.Callee);
  }
  if (Output && C.Inline && LogsEstimatorFeatures) {
    C.Rows.Decision = C.LogIndex;
    C.Rows.Before = logEstimatorFeatures(*Call.getCaller(), FAM, *Output);
    // Afterwards the callee's body may be gone.
    Function &Callee = *Call.getCalledFunction();
    if (Callee.isDiscardableIfUnused() && Callee.hasOneLiveUse())
      C.Rows.Removed = logEstimatorFeatures(Callee, FAM, *Output);
  }
  return C;
}

void Decider::noteInlined(const Choice &C, Function &Caller, Function &Callee) {
  ++Histories[C.Callee].TimesInlined;
  Histories[C.Caller].Growth += C.CalleeSize;
  if (!Output)
    return;
  Output->table<DecisionRecord>("inlining.decisions")[C.LogIndex].Inlined =
      true;
  Output->noteCopy(C.Callee, C.Caller);
  if (LogsEstimatorFeatures) {
    InliningRecord &Rows = Output->table<InliningRecord>("ir2native.inlinings")
                               .emplace_back(C.Rows);
    Rows.After = logEstimatorFeatures(Caller, FAM, *Output);
    // The inliner deletes a callee in a comdat later, and does not say so.
    if (!Callee.hasZeroLiveUses())
      Rows.Removed = InliningRecord::None;
  }
}

void Decider::appendExtended(CallBase &Call, const Heuristic &Default,
                             Choice &C, std::vector<int64_t> &Values) {
  const FunctionSummary &Callee =
      FAM.getResult<SummaryAnalysis>(*Call.getCalledFunction());
  const FunctionSummary &Caller =
      FAM.getResult<SummaryAnalysis>(*Call.getCaller());
  History OfCallee = Histories.lookup(C.Callee);
  History OfCaller = Histories.lookup(C.Caller);
  SiteFeatures Site;
  Site.heuristic_cost = Default.Cost;
  Site.heuristic_threshold = Default.Threshold;
  Site.times_inlined = OfCallee.TimesInlined;
  Site.times_refused = OfCallee.TimesRefused;
  Site.caller_growth = OfCaller.Growth;
  Site.caller_refusals = OfCaller.Refusals;
  auto WasRefusedIn = [&](const Function &F) {
    return Refused.contains(mix(functionKey(F), C.Callee));
  };
  describeSite(Call, WasRefusedIn, Site);
  appendExtendedValues(Site, Callee, Caller, Values);
  C.CalleeSize = Callee.code_size;
}

bool Decider::askNetwork(ArrayRef<int64_t> Values) {
  SmallVector<float, 192> Inputs;
  for (size_t Column : Columns)
    Inputs.push_back(Values[Column]);
  float Margin = Net.margin(Inputs);
  if (!Samples)
    return Margin > 0;
  double Uniform = std::ldexp(double(Random() >> 11), -53);
  return Uniform < 1 / (1 + std::exp(-double(Margin)));
}

} // namespace compiler_opt
