#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "PinChoice.h"

using namespace llvm;

namespace compiler_opt {

static constexpr unsigned CountingSweeps = 4;
/// The network is not asked about a pin whose counts lose more copies than
/// this.
static constexpr int HopelessCopies = 3;
/// What it must expect a pin to save.
static constexpr float PinCautionBytes = 2;

PinChooser::PinChooser(const Triple &Target, ArrayRef<Argument *> Offered)
    : Costs(PinCosts::of(Target)) {
  for (Argument *Parameter : Offered)
    Callees[Parameter->getParent()].Offered.push_back(Parameter->getArgNo());
  for (auto &[F, Own] : Callees) {
    Own.Pin = pinIn(F->getAttributes());
    Own.Affected.insert(F);
    for (User *Call : F->users())
      Own.Affected.insert(cast<CallBase>(Call)->getFunction());
    for (const Function *Each : Own.Affected)
      Flows.try_emplace(Each, *Each);
  }
}

void PinChooser::choose(const Foresight &Net) {
  auto CountedGain = [&](Function &Callee, int Pin) {
    int Gain = -Costs.Doubt;
    for (const Function *F : Callees[&Callee].Affected)
      Gain += count(*F, Callee, NoPin).cost(Costs) -
              count(*F, Callee, Pin).cost(Costs);
    return Gain;
  };
  guess();
  sweep(CountingSweeps, CountedGain);
  if (!Net.knows(Rewrite::take_pin) || !Net.knows(Rewrite::pass_pin))
    return;
  sweep(1, [&](Function &Callee, int Pin) {
    float Counted = CountedGain(Callee, Pin), Gain = -PinCautionBytes;
    const auto &Affected = Callees[&Callee].Affected;
    if (Counted + Costs.Doubt < -HopelessCopies * Costs.Copy ||
        any_of(Affected, [&](const Function *F) { return isTooLarge(*F); }))
      return Counted;
    for (Function *F : Affected) {
      Prospect Part = Net.of(siteOf(Callee, Pin, *F), describer(*F));
      Gain += Part.Gain - Part.Loss;
    }
    return Gain;
  });
}

/// A chain of functions that hand a pointer on gains only if all pin it. So the
/// choice starts with every pin that looks likely, and not with none.
void PinChooser::guess() {
  DenseMap<std::pair<const Function *, unsigned>, int> Votes;
  for (auto &[F, Flow] : Flows)
    for (const ArgumentFlow::Call &Call : Flow.Calls)
      for (auto [Place, Value] : enumerate(Call.Arguments))
        Votes[{Call.Callee, Place}] +=
            Value < F->arg_size() || Flow.Values[Value].IsKept ? 1 : -1;
  for (auto &[F, Own] : Callees) {
    int Most = 0;
    for (int Place : Own.Offered)
      if (int Count = Votes.lookup({F, Place}); Count > Most)
        std::tie(Most, Own.Pin) = std::pair(Count, Place);
  }
}

void PinChooser::sweep(unsigned Times,
                       function_ref<float(Function &, int)> GainOf) {
  // A choice can change only after a function that it affects has.
  DenseMap<const Function *, size_t> ChangedAt;
  size_t Now = Callees.size();
  for (unsigned Round = 0; Round < Times; ++Round)
    for (auto &[F, Own] : Callees) {
      ++Now;
      if (Round && none_of(Own.Affected, [&](const Function *Each) {
            return ChangedAt.lookup(Each) > Now - Callees.size();
          }))
        continue;
      int Old = std::exchange(Own.Pin, NoPin);
      float Most = 0;
      for (int Pin : Own.Offered)
        if (float Gain = GainOf(*F, Pin); Gain > Most)
          std::tie(Most, Own.Pin) = std::pair(Gain, Pin);
      if (Own.Pin != Old)
        for (const Function *Each : Own.Affected)
          ChangedAt[Each] = Now;
    }
}

PinCounts PinChooser::count(const Function &F, const Function &Callee,
                            int Pin) const {
  return PinCounts(F, Flows.at(&F), Costs, [&](const Function *Each) {
    auto Found = Callees.find(const_cast<Function *>(Each));
    return Each == &Callee          ? Pin
           : Found == Callees.end() ? NoPin
                                    : Found->second.Pin;
  });
}

const PinChooser::Described &PinChooser::described(Function &F) {
  auto [Entry, IsNew] = Descriptions.try_emplace(&F);
  Described &Own = Entry->second;
  if (!IsNew)
    return Own;
  IRCode Code(F);
  Own.Code = Code.describe();
  Own.Describer.emplace(F, Own.Code, /*Round=*/0);
  for (const ArgumentFlow::Call &Call : Flows.at(&F).Calls) {
    unsigned Number = Own.Numbers[Call.Site] = Code.numberOf(Call.Site, 0);
    for (const Value *Given : Call.Site->args())
      Own.Numbers.try_emplace(Given, Code.numberOf(Given, Number));
  }
  return Own;
}

RewriteSite PinChooser::siteOf(Function &Callee, int Pin, Function &In) {
  const ArgumentFlow &Flow = Flows.at(&In);
  const auto &Numbers = described(In).Numbers;
  // Parameters come first in both numberings.
  unsigned Passed = Pin;
  RewriteSite S{&In == &Callee ? Rewrite::take_pin : Rewrite::pass_pin, Passed,
                Passed, Passed};
  for (const ArgumentFlow::Call &Call : Flow.Calls) {
    if (Call.Callee != &Callee)
      continue;
    const Value *Given = Call.Site->getArgOperand(Pin);
    S.Target = Numbers.at(Call.Site);
    if (!S.members++ && &In != &Callee) {
      Passed = Call.Arguments[Pin];
      S.Anchor = S.Target;
      S.Value = Numbers.at(Given);
    }
    S.others += Call.Arguments[Pin] != Passed;
    S.globals += isa<Constant>(Given);
    S.accesses += isa<AllocaInst>(Given);
  }
  PinCounts Without = count(In, Callee, NoPin), With = count(In, Callee, Pin);
  S.variant = Pin;
  S.arguments = Callee.arg_size();
  S.calls = Flow.Calls.size();
  S.copies = With.Copies - Without.Copies;
  S.evictions = With.Evictions - Without.Evictions;
  S.saves = With.Saves - Without.Saves;
  S.returns = With.Returns - Without.Returns;
  S.frames = With.Frames - Without.Frames;
  S.same_pins = Without.Tallies[Passed].Pinned;
  S.crossed_pins = Without.Tallies[Passed].Crossed;
  for (const PinCounts::Tally &Each : Without.Tallies)
    S.other_pins += Each.Pinned;
  S.other_pins -= S.same_pins;
  if (auto Own = Callees.find(&In); Own != Callees.end() && &In != &Callee) {
    S.has_pin = Own->second.Pin != NoPin;
    S.is_pin = Own->second.Pin == int(Passed);
  }
  S.is_kept = Flow.Values[Passed].IsKept;
  S.is_parameter = Passed < In.arg_size();
  S.is_result = Flow.Values[Passed].IsResult;
  return S;
}

} // namespace compiler_opt
#endif
