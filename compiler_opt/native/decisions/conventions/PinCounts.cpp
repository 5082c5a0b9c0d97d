#include "PinCounts.h"
#include "Pins.h"

using namespace llvm;

namespace compiler_opt {

PinCosts PinCosts::of(const Triple &Target) {
  if (Target.isX86())
    return {100, 150, 50, 50, 150, 6, false};
  if (Target.isAArch64())
    return {80, 200, 50, 200, 100, 8, true};
  return {80, 200, 0, 200, 100, 4, true};
}

/// The arguments after a pinned one each move up by a register.
static unsigned registerOf(unsigned Place, int Pin) {
  return Place - (Pin != NoPin && int(Place) > Pin);
}

PinCounts::PinCounts(const Function &F, const ArgumentFlow &Flow,
                     const PinCosts &Costs,
                     function_ref<int(const Function *)> PinOf)
    : Tallies(Flow.Values.size()) {
  const int OwnPin = PinOf(&F);
  bool HasFrame = false;
  for (const ArgumentFlow::Call &Call : Flow.Calls) {
    int Pin = PinOf(Call.Callee);
    HasFrame |= !Call.IsTail;
    for (auto [Place, Value] : enumerate(Call.Arguments)) {
      if (int(Place) == Pin)
        continue;
      unsigned Register = registerOf(Place, Pin);
      bool Moves =
          Flow.Values[Value].IsKept || int(Value) == OwnPin ||
          (Value < F.arg_size() && registerOf(Value, OwnPin) != Register) ||
          (Flow.Values[Value].IsResult && (Register || !Costs.ReturnsInFirst));
      Copies += Moves || Register >= Costs.Registers;
    }
    if (Pin == NoPin)
      continue;
    unsigned Pinned = Call.Arguments[Pin];
    ++Tallies[Pinned].Pinned;
    for (unsigned Kept : Call.KeptAcross)
      Tallies[Kept].Crossed += Kept != Pinned;
    Returns += Call.IsTail && int(Pinned) != OwnPin;
  }
  Frames = Returns && !HasFrame;
  bool SavesForCalls = false;
  for (auto [Index, Value, Own] : enumerate(Flow.Values, Tallies)) {
    bool IsPin = int(Index) == OwnPin, IsParameter = Index < F.arg_size();
    if ((Own.Pinned + IsPin) * Costs.Copy <= Own.Crossed * Costs.Eviction)
      Copies += Own.Pinned + IsPin;
    else
      Evictions += Own.Crossed;
    if (IsPin) {
      Saves += bool(Own.Crossed);
      continue;
    }
    Saves += IsParameter && Value.IsKept;
    Copies += Value.IsKept ? IsParameter
                           : (IsParameter || Value.IsResult) && Own.Pinned;
    Copies += IsParameter && registerOf(Index, OwnPin) >= Costs.Registers;
    SavesForCalls |= Own.Pinned && (!Value.IsKept || Own.Crossed);
  }
  Saves += SavesForCalls;
}

} // namespace compiler_opt
