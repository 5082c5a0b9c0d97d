#include "Decider.h"
#include "Features.h"
#include "Ir2NativeFeatures.h"
#include "Keys.h"
#include "LateInlining.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Analysis/ValueTracking.h"
#include <cmath>

using namespace llvm;

namespace compiler_opt {

namespace {

// Compile time grows faster than a function does, so a guarded network may add
// only this many instructions to one against the heuristic's advice.
constexpr int64_t MaxExtraInstructions = 1000;
// In instructions. One this small seldom spills.
constexpr int64_t MaxUnmeasuredCallee = 40;
// With no network, this much of the heuristic's cost counts as a logit.
constexpr float CostForMargin = 15;
// Every target passes at least this many in registers.
constexpr unsigned RegisterArguments = 4;

float marginOf(const Heuristic &Default) {
  return (Default.Threshold - Default.Cost) / CostForMargin;
}

/// Returns the stack that the callee's locals would take in the caller.
int64_t stackBytes(const CallBase &Call) {
  const Function &Callee = *Call.getCalledFunction();
  const DataLayout &Layout = Callee.getParent()->getDataLayout();
  int64_t Bytes = 0;
  for (const Instruction &I : Callee.getEntryBlock())
    if (const auto *Slot = dyn_cast<AllocaInst>(&I))
      Bytes += Slot->getAllocationSize(Layout)
                   .value_or(TypeSize::getFixed(1 << 20))
                   .getKnownMinValue();
  for (const Argument &Parameter : Callee.args())
    Bytes += Parameter.getPassPointeeByValueCopySize(Layout);
  return Bytes;
}

} // namespace

Decider::Decider(const Request &R, Log *Output, FunctionAnalysisManager &FAM,
                 std::vector<std::string> Names)
    : IsExtended(R.has(InlinerFlag::Extended)),
      Samples(R.has(InlinerFlag::Sample)),
      LogsEstimatorFeatures(R.has(InlinerFlag::LogEstimatorFeatures)),
      LogsFeatures(Output && R.has(InlinerFlag::LogDecisions) &&
                   !R.has(InlinerFlag::OmitFeatures)),
      LogsNames(LogsFeatures && R.has(InlinerFlag::LogNames)),
      IsNamed(R.UsesNames && isSteering()),
      Defers(!isSteering() && R.hasOption("inline-late")), HasTrials(R.Effort),
      IsGuarded(R.Safety.has_value()),
      MaxExtraLocals(R.Safety ? R.Safety->MaxFrameGrowth / 2 : 0),
      Net(Defers && IsGuarded ? Network() : R.Inlining.Net),
      Sites(R.Inlining.Sites), Callees(R.Inlining.Callees),
      Callers(R.Inlining.Callers),
      Output(R.has(InlinerFlag::LogDecisions) ? Output : nullptr), FAM(FAM),
      Random(R.Inlining.Seed) {
  Names.push_back("inlining_default");
  if (IsExtended) {
    appendExtendedNames(Names);
    appendBuildContextNames(Names);
  }
  Columns = Net.columnsIn(Names);
  NumFeatures = Names.size();
  if (LogsFeatures && Output->table<char>(tables::InliningFeatures).empty())
    for (StringRef Name : Names)
      Output->addWord(tables::InliningFeatures, Name);
}

std::optional<Decider::Choice> Decider::decide(CallBase &Call,
                                               FeatureSource LLVMValues,
                                               const Heuristic &Default) {
  const Function &Caller = *Call.getCaller(),
                 &Callee = *Call.getCalledFunction();
  // A policy with no network is asked about every call, whatever is logged.
  std::optional<std::vector<int64_t>> Values;
  bool NeedsValues = !Net.Layers.empty() || !IsGuarded;
  if ((NeedsValues || LogsFeatures) && !(Values = LLVMValues()) && NeedsValues)
    return std::nullopt;

  Choice C{Default.Inline, functionKey(Caller), functionKey(Callee), 0, 0};
  uint64_t Pair = mix(C.Caller, C.Callee);
  DecisionRecord Record{0, C.Caller, C.Callee, uint32_t(TimesAsked[Pair]++)};
  Record.Site = mix(Pair, Record.Rank);
  if (Values) {
    Values->push_back(Default.Inline);
    if (IsExtended && (LogsFeatures || !Net.Layers.empty()))
      appendExtended(Call, Default, C, *Values);
  }

  bool IsFree = !IsGuarded || mayDepart(Call);
  int64_t Stack = IsGuarded && !Default.Inline ? stackBytes(Call) : 0;
  History OfCallee = Histories.lookup(C.Callee);
  C.ExtraStack = Default.Inline ? OfCallee.ExtraStack : Stack;
  if (IsGuarded && !Default.Inline && !Net.Layers.empty())
    C.ExtraInstructions =
        FAM.getResult<SummaryAnalysis>(*Call.getCalledFunction()).instructions;

  float Margin = marginOf(Default);
  if (std::optional<bool> Rule = ruleFor(Record))
    C.Inline = *Rule;
  // Where large locals go is left to the inliner that LLVM would have run.
  else if (IsGuarded && (Defers || isRerunning()) &&
           stackBytes(Call) > MaxExtraLocals)
    C.Inline = Default.Inline && Defers;
  else if (Defers)
    C.Inline = Default.Inline && !Default.NeedsLastCallBonus;
  else if (!Net.Layers.empty())
    C.Inline = askNetwork(*Values, Margin) &&
               (!IsGuarded || Default.Inline || fitsInCaller(C));
  Record.Unprompted = IsFree ? C.Inline : Default.Inline;

  if (IsNamed) {
    std::string From = stableName(Caller), To = stableName(Callee);
    Record.Caller = nameKey(From);
    Record.Callee = nameKey(To);
    uint64_t NamedPair = mix(Record.Caller, Record.Callee);
    Record.Rank = TimesAsked[NamedPair]++;
    Record.Site = mix(NamedPair, Record.Rank);
    C.Inline = ruleFor(Record).value_or(C.Inline);
    logName(Record.Caller, From);
    logName(Record.Callee, To);
  }
  // The heuristic stops looking at a callee once it is too large.
  if (IsFree && C.Inline && !Default.Inline && !Values)
    IsFree = LLVMValues().has_value();
  if (!IsFree)
    C.Inline = Default.Inline;

  if (!C.Inline && HasTrials)
    noteMargin(Call, ruleFor(Record) ? -INFINITY : Margin);

  C.LoggedCaller = Record.Caller;
  C.LoggedCallee = Record.Callee;
  if (!C.Inline) {
    ++Histories[C.Callee].TimesRefused;
    ++Histories[C.Caller].Refusals;
    Refused.insert(Pair);
  }
  if (Output) {
    auto &Decisions = Output->table<DecisionRecord>(tables::InliningDecisions);
    C.LogIndex = Decisions.size();
    Record.Action = C.Inline;
    Record.IsFree = IsFree;
    Decisions.push_back(Record);
    if (LogsFeatures)
      append_range(Output->table<int64_t>(tables::InliningObservations),
                   Values.value_or(std::vector<int64_t>(NumFeatures)));
    Output->Borrowed.insert(Record.Callee);
  }
  if (Output && C.Inline && LogsEstimatorFeatures) {
    C.Rows.Decision = C.LogIndex;
    C.Rows.Before = logEstimatorFeatures(*Call.getCaller(), FAM, *Output);
    // Afterwards the callee's body may be gone.
    if (Callee.isDiscardableIfUnused() && Callee.hasOneLiveUse())
      C.Rows.Removed =
          logEstimatorFeatures(*Call.getCalledFunction(), FAM, *Output);
  }
  return C;
}

void Decider::noteForTrials(CallBase &Call, FeatureSource LLVMValues,
                            const Heuristic &Default) {
  const Function &Caller = *Call.getCaller(),
                 &Callee = *Call.getCalledFunction();
  if (!HasTrials || isLeftAlone(Caller, Callee))
    return;
  float Margin = marginOf(Default);
  if (auto Values = Net.Layers.empty() ? std::nullopt : LLVMValues()) {
    Choice C{false, functionKey(Caller), functionKey(Callee), 0, 0};
    Values->push_back(Default.Inline);
    if (IsExtended)
      appendExtended(Call, Default, C, *Values);
    askNetwork(*Values, Margin);
  }
  DecisionRecord Named{0, nameKey(stableName(Caller)),
                       nameKey(stableName(Callee))};
  noteMargin(Call, ruleFor(Named) == false ? -INFINITY : Margin);
}

/// The narrowest rule wins.
std::optional<bool> Decider::ruleFor(const DecisionRecord &Call) const {
  for (std::optional<bool> Rule :
       {Sites.lookup(Call.Site), Sites.lookup(mix(Call.Caller, Call.Callee)),
        Callers.lookup(Call.Caller)})
    if (Rule)
      return Rule;
  return Callees.lookup(Call.Callee);
}

/// A tail call cannot be made once a local's address has escaped, nor with more
/// arguments on the stack than the caller had. The other answer could bring
/// either about.
bool Decider::mayDepart(const CallBase &Call) const {
  const Function &Caller = *Call.getCaller();
  if (!isOnTailCallCycle(Caller))
    return true;
  auto IsLocal = [](const Use &Argument) {
    return isa<AllocaInst>(getUnderlyingObject(Argument));
  };
  bool IsOnCycle =
      isOnTailCallCycle(*Call.getCalledFunction()) && isInTailPosition(Call);
  return !stackBytes(Call) && none_of(Call.args(), IsLocal) &&
         !(IsOnCycle && Call.arg_size() != Caller.arg_size() &&
           std::max<size_t>(Call.arg_size(), Caller.arg_size()) >
               RegisterArguments);
}

bool Decider::fitsInCaller(const Choice &C) const {
  History OfCaller = Histories.lookup(C.Caller);
  // A call that could grow the frame is left for a trial, which measures that.
  // But a search finds rules for a policy that will make none.
  if (HasTrials && request()->Purpose != Mode::Search &&
      (C.ExtraStack || C.ExtraInstructions > MaxUnmeasuredCallee))
    return false;
  return OfCaller.ExtraStack + C.ExtraStack <= MaxExtraLocals &&
         OfCaller.ExtraInstructions + C.ExtraInstructions <=
             MaxExtraInstructions;
}

void Decider::logName(uint64_t Key, StringRef Name) {
  if (LogsNames && Named.insert(Key).second)
    Output->addWord(tables::OtherNames, Name);
}

void Decider::noteInlined(const Choice &C, Function &Caller, Function &Callee) {
  ++Histories[C.Callee].TimesInlined;
  Histories[C.Caller].Growth += C.CalleeSize;
  Histories[C.Caller].ExtraStack += C.ExtraStack;
  Histories[C.Caller].ExtraInstructions += C.ExtraInstructions;
  if (output())
    output()->noteCopy(C.LoggedCallee, C.LoggedCaller);
  if (!Output)
    return;
  Output->table<DecisionRecord>(tables::InliningDecisions)[C.LogIndex].Inlined =
      true;
  if (LogsEstimatorFeatures) {
    InliningRecord &Rows =
        Output->table<InliningRecord>(tables::Ir2NativeInlinings)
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
  appendBuildContext(*Call.getCalledFunction(), Values);
  C.CalleeSize = Callee.code_size;
}

bool Decider::askNetwork(ArrayRef<int64_t> Values, float &Margin) {
  SmallVector<float, 192> Inputs;
  for (size_t Column : Columns)
    Inputs.push_back(Values[Column]);
  Margin = Net.margin(Inputs);
  if (!Samples)
    return Margin > 0;
  double Uniform = std::ldexp(double(Random() >> 11), -53);
  return Uniform < 1 / (1 + std::exp(-double(Margin)));
}

} // namespace compiler_opt
