#include "Decider.h"
#include "Features.h"
#include "Keys.h"
#include "Shape.h"
#include <cmath>

using namespace llvm;

namespace compiler_opt {

Decider::Decider(const Request &R, Log *Output, FunctionAnalysisManager &FAM,
                 std::vector<std::string> Names)
    : R(R), Output(R.has(Request::LogDecisions) ? Output : nullptr), FAM(FAM),
      Random(R.Seed) {
  Names.push_back("inlining_default");
  if (R.has(Request::Extended))
    appendExtendedNames(Names);
  for (const std::string &Name : R.FeatureNames) {
    Columns.push_back(find(Names, Name) - Names.begin());
    if (Columns.back() == Names.size())
      report_fatal_error("compiler-opt: the policy needs feature '" +
                             Twine(Name) + "', which this LLVM lacks",
                         /*gen_crash_diag=*/false);
  }
  if (Output)
    Output->FeatureNames = std::move(Names);
}

Decider::Choice Decider::decide(CallBase &Call, std::vector<int64_t> Values,
                                const Heuristic &Default) {
  Choice C{Default.Inline, functionKey(*Call.getCaller()),
           functionKey(*Call.getCalledFunction()), 0, 0};
  uint64_t Pair = mix(C.Caller, C.Callee);
  uint64_t Site = mix(Pair, TimesAsked[Pair]++);
  Values.push_back(Default.Inline);
  if (R.has(Request::Extended))
    appendExtended(Call, Default, C, Values);

  if (std::optional<bool> Rule = R.Sites.lookup(Site))
    C.Inline = *Rule;
  else if (std::optional<bool> Rule = R.Callees.lookup(C.Callee))
    C.Inline = *Rule;
  else if (!R.Net.Layers.empty())
    C.Inline = askNetwork(Values);

  if (!C.Inline) {
    ++Histories[C.Callee].TimesRefused;
    ++Histories[C.Caller].Refusals;
    Refused.insert(Pair);
  }
  if (Output) {
    C.LogIndex = Output->Decisions.size();
    Output->Decisions.push_back({Site, C.Caller, C.Callee, C.Inline, false});
    append_range(Output->Observations, Values);
  }
  if (Output && C.Inline && R.has(Request::LogShapes)) {
    C.Shapes.Decision = C.LogIndex;
    C.Shapes.Before = logShape(*Call.getCaller(), FAM, *Output);
    // Afterwards the callee's body may be gone.
    Function &Callee = *Call.getCalledFunction();
    if (Callee.isDiscardableIfUnused() && Callee.hasOneLiveUse())
      C.Shapes.Removed = logShape(Callee, FAM, *Output);
  }
  return C;
}

void Decider::noteInlined(const Choice &C, Function &Caller, Function &Callee) {
  ++Histories[C.Callee].TimesInlined;
  Histories[C.Caller].Growth += C.CalleeSize;
  if (!Output)
    return;
  Output->Decisions[C.LogIndex].Inlined = true;
  if (R.has(Request::LogShapes)) {
    Log::Inlining &Shapes = Output->Inlinings.emplace_back(C.Shapes);
    Shapes.After = logShape(Caller, FAM, *Output);
    // The inliner deletes a callee in a comdat later, and does not say so.
    if (!Callee.hasZeroLiveUses())
      Shapes.Removed = Log::Inlining::None;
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
  float Margin = R.Net.margin(Inputs);
  if (!R.has(Request::Sample))
    return Margin > 0;
  double Uniform = std::ldexp(double(Random() >> 11), -53);
  return Uniform < 1 / (1 + std::exp(-double(Margin)));
}

} // namespace compiler_opt
