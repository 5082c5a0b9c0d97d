// Tries inlining the calls that the inliner kept. A trial generates code for
// the callers alone, and counts the bytes of the functions that nothing then
// uses.

#include "Engine.h"
#include "FunctionFeatures.h"
#include "Keys.h"
#include "Knob.h"
#include "LateInlining.h"
#include "Measure.h"
#include "Safety.h"
#include "SearchLog.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/InstIterator.h"
#include <cmath>
#include <queue>

using namespace llvm;

namespace compiler_opt {
namespace {

// Hubs make proposals wait for each other. A wave ends when so many do.
constexpr size_t MaxWaiting = 64;
constexpr float MaxMargin = 30;

/// Inlining a function into one caller or, with none, into all.
struct Proposal {
  Candidate *Callee, *Caller;
  double Gain;
  std::vector<Variant> Variants;
  std::vector<int64_t> Features;
  int64_t Cost = 0;
};

CallFeatures describeCalls(ArrayRef<const CallBase *> Sites,
                           const Result &Callee) {
  CallFeatures F;
  F.late_sites = Sites.size();
  F.late_bytes = Callee.Bytes;
  F.late_frame = Callee.Code.Frame;
  F.late_references = Callee.Code.References.size();
  SmallPtrSet<const Function *, 8> Callers;
  float Margins = 0, Best = -MaxMargin;
  for (const CallBase *Call : Sites) {
    F.late_callers += Callers.insert(Call->getCaller()).second;
    F.late_invokes += isa<InvokeInst>(Call);
    F.late_tail_calls += isInTailPosition(*Call);
    F.late_unused_results += Call->use_empty() && !Call->getType()->isVoidTy();
    F.late_tested_results +=
        any_of(Call->users(), IsaPred<CmpInst, BranchInst, SwitchInst>);
    for (auto [Given, Parameter] : zip(Call->args(), Callee.Of.F->args())) {
      bool IsConstant = isa<Constant>(Given),
           IsLocal = isa<AllocaInst>(Given->stripInBoundsConstantOffsets());
      F.late_constants += IsConstant;
      F.late_locals += IsLocal;
      F.late_constant_uses += IsConstant ? Parameter.getNumUses() : 0;
      F.late_local_uses += IsLocal ? Parameter.getNumUses() : 0;
    }
    std::optional<float> Margin = notedMargin(*Call);
    F.late_unasked += !Margin;
    Margins += std::clamp(Margin.value_or(0), -MaxMargin, MaxMargin);
    Best = std::max(Best, Margin.value_or(Best));
  }
  if (int64_t Asked = F.late_sites - F.late_unasked) {
    F.late_margin = 10 * Margins / Asked;
    F.late_best_margin = 10 * Best;
  }
  return F;
}

/// Returns the bytes to hope for, by a rule of thumb.
double roughGain(const CallFeatures &F) {
  double Copies = F.late_sites - F.late_removes;
  double Margin = F.late_unasked == F.late_sites ? -4 : F.late_margin / 10.0;
  return (F.late_removes ? 20 : 3) / (1 + std::exp(-Margin / 2)) /
         (1 + Copies * std::max<int64_t>(F.late_bytes - 20, 0) / 60);
}

class CallSearch {
public:
  CallSearch(Engine &E, const Chooser &Source) : E(E), Source(Source) {
    for (Candidate &C : E.Candidates)
      if (!mayBeDropped(C.function()))
        Pinned.insert(&C);
    for (Candidate &C : E.Candidates)
      if (Pinned.contains(&C) || !C.function().use_empty())
        link(C);
    // Rules may have left functions unused, and those others.
    for (Candidate &C : E.Candidates)
      dropIfUnused(C);
  }

  void run(double Share) {
    std::vector<Proposal> Proposals = list();
    std::priority_queue<std::pair<double, Proposal *>> Queue;
    for (Proposal &P : Proposals)
      if (double Yield = P.Gain / P.Cost; Yield > KNOB(callfloor, 0) / E.Effort)
        Queue.push({Yield, &P});
    while (!Queue.empty() && E.progress() < Share) {
      std::vector<std::pair<double, Proposal *>> Waiting;
      std::vector<Proposal *> Wave;
      std::vector<Variant> Variants;
      DenseSet<const Function *> Busy;
      for (int64_t Left = E.waveCost(Share);
           !Queue.empty() && (Left > 0 || Wave.empty()) &&
           Waiting.size() < MaxWaiting;
           Queue.pop()) {
        Proposal &P = *Queue.top().second;
        if (!prepare(P))
          continue;
        if (Busy.contains(&P.Callee->function()) ||
            any_of(P.Variants, [&](auto &V) { return Busy.contains(V.F); })) {
          Waiting.push_back({P.Gain / P.Cost, &P});
          continue;
        }
        Busy.insert(&P.Callee->function());
        for (const Variant &V : P.Variants)
          Busy.insert(Variants.emplace_back(V).F);
        Wave.push_back(&P);
        Left -= P.Cost;
      }
      for (const auto &Each : Waiting)
        Queue.push(Each);
      std::vector<Result> Results = E.measure(Variants);
      MutableArrayRef<Result> Rest = Results;
      for (Proposal *P : Wave) {
        judge(*P, Rest.take_front(P->Variants.size()));
        Rest = Rest.drop_front(P->Variants.size());
      }
    }
    for (Candidate &C : E.Candidates)
      C.IsFree &= Live.contains(&C);
  }

private:
  bool mayBeDropped(const Function &F) {
    return F.isDiscardableIfUnused() && all_of(F.uses(), [&](const Use &U) {
             const auto *Call = dyn_cast<CallBase>(U.getUser());
             return Call && Call->isCallee(&U) && E.find(Call->getCaller());
           });
  }

  void link(Candidate &C) {
    Live.insert(&C);
    for (uint64_t Symbol : C.Best.Code.References)
      if (Candidate *Used = E.find(Symbol); Used && Used != &C)
        Users[Used].insert(&C);
  }

  void unlink(Candidate &C) {
    Live.erase(&C);
    for (uint64_t Symbol : C.Best.Code.References)
      if (Candidate *Used = E.find(Symbol))
        Users[Used].erase(&C);
  }

  void dropIfUnused(Candidate &First) {
    for (SmallVector<Candidate *> Work = {&First}; !Work.empty();)
      if (Candidate *C = Work.pop_back_val();
          C && Live.contains(C) && !Pinned.contains(C) && Users[C].empty()) {
        unlink(*C);
        for (uint64_t Symbol : C->Best.Code.References)
          Work.push_back(E.find(Symbol));
      }
  }

  std::vector<Proposal> list() {
    // By callee and caller; with no caller, all the callee's.
    MapVector<std::pair<Candidate *, Candidate *>,
              SmallVector<const CallBase *, 2>>
        Calls;
    for (Candidate &C : E.Candidates)
      for (Instruction &I : instructions(C.function()))
        if (auto *Call = dyn_cast<CallBase>(&I))
          if (Candidate *Callee = E.find(Call->getCalledFunction()))
            for (Candidate *Caller : {&C, static_cast<Candidate *>(nullptr)})
              Calls[{Callee, Caller}].push_back(Call);
    std::vector<Proposal> Proposals;
    for (auto &[Edge, Sites] : Calls) {
      auto [Callee, Caller] = Edge;
      bool CanGo = !Pinned.contains(Callee) && Callee->IsFree;
      if (!(Caller ? Caller : Callee)->IsOurs ||
          (Caller ? CanGo && Users[Callee].size() == 1 : !CanGo))
        continue;
      if (any_of(Sites,
                 [](auto *Call) { return notedMargin(*Call) == -INFINITY; }))
        continue;
      CallFeatures Features = describeCalls(Sites, Callee->Best);
      Features.late_removes = !Caller;
      for (Candidate *User : Caller ? std::set{Caller} : Users[Callee])
        Features.late_caller_instructions += User->Cost;
      Proposal P{Callee, Caller, roughGain(Features)};
      P.Cost = Features.late_caller_instructions +
               Features.late_sites * Callee->Cost;
      if (P.Gain < KNOB(rough, 0))
        continue;
      if (P.Features = Callee->Features; !P.Features.empty())
        setCallFeatures(Features, P.Features);
      P.Gain = Source.forecastInlining(Callee->function(), P.Features)
                   .value_or(P.Gain);
      if (E.IsLabelling)
        P.Gain *= 1 + E.random(Proposals.size()) % 16;
      Proposals.push_back(std::move(P));
    }
    return Proposals;
  }

  /// Works out the callers' variants as things now stand.
  bool prepare(Proposal &P) {
    P.Variants.clear();
    P.Cost = 0;
    const Variant &Callee = P.Callee->Best.Of;
    const std::set<Candidate *> &All = Users[P.Callee];
    if (P.Caller && !All.count(P.Caller))
      return false;
    for (Candidate *Caller : P.Caller ? std::set{P.Caller} : All) {
      Variant V = Caller->Best.Of;
      if (!Caller->IsFree || is_contained(V.Inlined, Callee.F) ||
          !mayInlineLate(*V.F, *Callee.F))
        return false;
      V.Inlined.push_back(Callee.F);
      for (Function *Inner : Callee.Inlined)
        if (!is_contained(V.Inlined, Inner) && mayInlineLate(*V.F, *Inner))
          V.Inlined.push_back(Inner);
      P.Cost += E.costOf(V);
      P.Variants.push_back(std::move(V));
    }
    return P.Cost && !E.hasFailed(attempt(P));
  }

  uint64_t attempt(const Proposal &P) {
    uint64_t Hash =
        mix(P.Callee->Key, P.Callee->function().getInstructionCount());
    for (const Variant &V : P.Variants)
      Hash = mix(mix(Hash, E.find(V.F)->Key), E.costOf(V));
    return Hash;
  }

  /// Counts the functions that would go, and those that would come back.
  double savingOf(ArrayRef<Result> Results) {
    MapVector<Candidate *, int> Change;
    DenseMap<Candidate *, const MachineCode *> Codes;
    auto Count = [&](Candidate *User, const MachineCode &Code, int Step) {
      for (uint64_t Symbol : Code.References)
        if (Candidate *Used = E.find(Symbol); Used && Used != User)
          Change[Used] += Step;
    };
    double Saved = 0;
    for (const Result &New : Results) {
      Candidate *C = E.find(New.Of.F);
      if (!New.IsAllowed || !Live.contains(C))
        return -1e9;
      Saved += C->Best.Bytes - New.Bytes;
      Count(C, C->Best.Code, -1);
      Count(C, New.Code, 1);
      Codes[C] = &New.Code;
    }
    DenseSet<Candidate *> Gone;
    for (bool Again = true; std::exchange(Again, false);)
      for (size_t I = 0; I < Change.size(); ++I) {
        auto [C, Step] = Change.begin()[I];
        if (!Live.contains(C) && Step > 0)
          return -1e9;
        if (Pinned.contains(C) || Codes.contains(C) || Step >= 0 ||
            Users[C].size() + Step || !Gone.insert(C).second)
          continue;
        Saved += !C->IsFree
                     ? 0
                     : C->Best.Bytes * (isShared(C->function()) &&
                                                stage() != Stage::MergedLink
                                            ? KNOB(shared, 0.6)
                                            : 1);
        Count(C, C->Best.Code, -1);
        Again = true;
      }
    return Saved;
  }

  void judge(const Proposal &P, MutableArrayRef<Result> Results) {
    uint64_t Attempt = attempt(P);
    double Saved = savingOf(Results), Singly = 0;
    for (const Result &New : Results)
      Singly += New.IsAllowed *
                std::max<double>(E.find(New.Of.F)->Best.Bytes - New.Bytes, 0);
    logTrial(LateInlineKind);
    logLabel(P.Features, LateInlineAction,
             std::max({Saved, Singly > 0 ? Singly : Saved, -1000.}));
    if (E.IsLabelling)
      return;
    if (Saved > 0 && Saved >= Singly)
      return adopt(Results, Saved);
    E.noteFailure(Attempt);
    // Some callers may gain though the callee stays.
    for (Result &New : Results)
      if (double Own = savingOf(New); Own > 0)
        adopt(New, Own);
  }

  void adopt(MutableArrayRef<Result> Results, int64_t Saved) {
    logStep(E, Results, Saved);
    std::vector<uint64_t> Used;
    for (Result &New : Results) {
      Candidate &C = *E.find(New.Of.F);
      append_range(Used, C.Best.Code.References);
      unlink(C);
      C.Best = std::move(New);
      link(C);
    }
    for (uint64_t Symbol : Used)
      if (Candidate *C = E.find(Symbol))
        dropIfUnused(*C);
  }

  Engine &E;
  const Chooser &Source;
  /// The candidates lie in one vector, so pointers order them as the module
  /// does.
  DenseMap<Candidate *, std::set<Candidate *>> Users;
  DenseSet<Candidate *> Pinned, Live;
};

} // namespace

void searchCalls(Engine &E, const Chooser &Source, double Share) {
  CallSearch(E, Source).run(Share);
}

} // namespace compiler_opt
