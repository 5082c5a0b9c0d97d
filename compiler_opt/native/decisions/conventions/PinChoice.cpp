#include "PinChoice.h"
#include "ArgumentFlow.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr int NoPin = -1;
constexpr unsigned MaxPinSweeps = 4;

/// In hundredths of a copy between registers.
struct PinCosts {
  /// Saving and restoring one more register.
  int Save;
  /// Taking a value out of the pinned register for one call, and back.
  int Eviction;
  /// A tail call that becomes an ordinary one, and the frame if it needs one.
  int Return, Frame;
  /// What a pin must gain, since the counts are rough.
  int Doubt;
  unsigned Registers;
  bool ReturnsInFirst;
};
constexpr int CopyCost = 100;

/// Chosen on Debian's packages, where nearby values did about as well.
PinCosts pinCostsOf(const Triple &Target) {
  if (Target.isX86())
    return {100, 150, 50, 50, 150, 6, false};
  if (Target.isAArch64())
    return {80, 200, 50, 200, 100, 8, true};
  return {80, 200, 0, 200, 100, 4, true};
}

class PinChooser {
public:
  PinChooser(ArrayRef<Argument *> Offered, PinCosts Costs) : Costs(Costs) {
    for (Argument *Parameter : Offered)
      Callees[Parameter->getParent()].Offered.push_back(Parameter->getArgNo());
    for (auto &[F, Own] : Callees) {
      Own.Affected.insert(F);
      for (const User *Call : F->users())
        Own.Affected.insert(cast<CallBase>(Call)->getFunction());
      for (const Function *Each : Own.Affected)
        Flows.try_emplace(Each, *Each);
    }
  }

  /// A chain of functions that hand a pointer on gains only if all pin it. So
  /// this starts with every pin that looks likely, and not with none.
  std::vector<Argument *> run() {
    guess();
    bool HasChanged = true;
    for (unsigned Sweep = 0; HasChanged && Sweep < MaxPinSweeps; ++Sweep) {
      HasChanged = false;
      for (auto &[F, Own] : Callees)
        HasChanged |= improve(Own);
    }
    std::vector<Argument *> Chosen;
    for (auto &[F, Own] : Callees)
      if (Own.Pin != NoPin)
        Chosen.push_back(F->getArg(Own.Pin));
    return Chosen;
  }

private:
  struct Callee {
    SmallVector<int, 4> Offered;
    SmallSetVector<const Function *, 4> Affected;
    int Pin = NoPin;
  };

  int pinOf(const Function *F) const {
    auto Found = Callees.find(const_cast<Function *>(F));
    return Found == Callees.end() ? NoPin : Found->second.Pin;
  }

  void guess() {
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

  bool improve(Callee &Own) {
    auto CostWith = [&](int Pin) {
      Own.Pin = Pin;
      int Cost = Pin == NoPin ? 0 : Costs.Doubt;
      for (const Function *F : Own.Affected)
        Cost += costOf(*F);
      return std::pair(Cost, Pin);
    };
    int Old = Own.Pin;
    std::pair<int, int> Best = CostWith(NoPin);
    for (int Pin : Own.Offered)
      Best = std::min(Best, CostWith(Pin));
    Own.Pin = Best.second;
    return Own.Pin != Old;
  }

  /// The arguments after a pinned one each move up by a register.
  static unsigned registerOf(unsigned Place, int Pin) {
    return Place - (Pin != NoPin && int(Place) > Pin);
  }

  int costOf(const Function &F) const {
    const ArgumentFlow &Flow = Flows.at(&F);
    const int OwnPin = pinOf(&F);
    struct Tally {
      int Pinned = 0, Evictions = 0;
    };
    SmallVector<Tally, 64> Tallies(Flow.Values.size());
    int Cost = 0;
    bool HasFrame = false, LosesTailCall = false;
    for (const ArgumentFlow::Call &Call : Flow.Calls) {
      int Pin = pinOf(Call.Callee);
      HasFrame |= !Call.IsTail;
      for (auto [Place, Value] : enumerate(Call.Arguments)) {
        if (int(Place) == Pin)
          continue;
        unsigned Register = registerOf(Place, Pin);
        bool Moves =
            Flow.Values[Value].IsKept || int(Value) == OwnPin ||
            (Value < F.arg_size() && registerOf(Value, OwnPin) != Register) ||
            (Flow.Values[Value].IsResult &&
             (Register || !Costs.ReturnsInFirst));
        Cost += Moves || Register >= Costs.Registers ? CopyCost : 0;
      }
      if (Pin == NoPin)
        continue;
      unsigned Pinned = Call.Arguments[Pin];
      ++Tallies[Pinned].Pinned;
      for (unsigned Kept : Call.KeptAcross)
        Tallies[Kept].Evictions += Kept != Pinned;
      if (Call.IsTail && int(Pinned) != OwnPin) {
        Cost += Costs.Return;
        LosesTailCall = true;
      }
    }
    bool SavesForCalls = false;
    for (auto [Index, Value, Own] : enumerate(Flow.Values, Tallies)) {
      bool IsPin = int(Index) == OwnPin, IsParameter = Index < F.arg_size();
      int IfCopied = (Own.Pinned + IsPin) * CopyCost,
          IfEvicted = Own.Evictions * Costs.Eviction;
      Cost += std::min(IfCopied, IfEvicted);
      if (IsPin) {
        Cost += Own.Evictions ? Costs.Save : 0;
        continue;
      }
      if (IsParameter && Value.IsKept)
        Cost += CopyCost + Costs.Save;
      else if ((IsParameter || Value.IsResult) && !Value.IsKept && Own.Pinned)
        Cost += CopyCost;
      if (IsParameter && registerOf(Index, OwnPin) >= Costs.Registers)
        Cost += CopyCost;
      SavesForCalls |= Own.Pinned && (!Value.IsKept || Own.Evictions);
    }
    return Cost + SavesForCalls * Costs.Save +
           (LosesTailCall && !HasFrame) * Costs.Frame;
  }

  PinCosts Costs;
  MapVector<Function *, Callee> Callees;
  DenseMap<const Function *, ArgumentFlow> Flows;
};

} // namespace

std::vector<Argument *> choosePins(const Module &M,
                                   ArrayRef<Argument *> Offered) {
  return PinChooser(Offered, pinCostsOf(Triple(M.getTargetTriple()))).run();
}

} // namespace compiler_opt
