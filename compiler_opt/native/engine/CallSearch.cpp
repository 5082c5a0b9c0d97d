// Tries inlining the calls that the inliner kept. A trial generates code for
// the callers alone, and counts the bytes of the functions that nothing then
// uses.

#include "Engine.h"
#include "FunctionFeatures.h"
#include "Keys.h"
#include "LateInlining.h"
#include "Safety.h"
#include "SearchLog.h"
#include "UseGraph.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/IR/InstIterator.h"
#include <cmath>
#include <queue>

using namespace llvm;

namespace compiler_opt {
namespace {

// Proposals with a caller in common wait for each other. A wave ends when so
// many do.
constexpr size_t MaxWaiting = 64;
// Over the effort, this is about what the last trial of a move saves for an
// instruction compiled. A proposal must promise more.
constexpr double YieldOfMoves = 0.03;
constexpr float MaxMargin = 30;

/// Inlining a function into one caller or, with none, into all.
struct Proposal {
  Candidate *Callee, *Caller;
  /// The bytes that it promises for an instruction compiled.
  double Yield = 0;
  std::vector<int64_t> Features;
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
  CallSearch(Engine &E, const Chooser &Source)
      : E(E), Source(Source), Uses(E) {}

  void run(double Share) {
    std::vector<Proposal> Proposals = list();
    for (Proposal &P : Proposals)
      Queue.push({P.Yield, &P});
    while (!Queue.empty() && E.progress() < Share)
      runWave(E.waveCost(Share));
    for (Candidate &C : E.Candidates)
      C.IsFree &= Uses.isLive(C);
  }

private:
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
      Proposal P{Edge.first, Edge.second};
      bool CanGo = !Uses.isPinned(*P.Callee) && P.Callee->IsFree;
      bool IsRefused = any_of(
          Sites, [](auto *Call) { return notedMargin(*Call) == -INFINITY; });
      if (IsRefused || !(P.Caller ? P.Caller : P.Callee)->IsOurs ||
          (P.Caller ? CanGo && Uses.usersOf(*P.Callee).size() == 1 : !CanGo))
        continue;
      rank(P, Sites);
      if (E.IsLabelling)
        P.Yield *= 1 + E.random(Proposals.size()) % 16;
      if (E.IsLabelling || P.Yield > YieldOfMoves / E.Effort)
        Proposals.push_back(std::move(P));
    }
    return Proposals;
  }

  UseGraph::CandidateSet callersOf(const Proposal &P) {
    const UseGraph::CandidateSet &All = Uses.usersOf(*P.Callee);
    if (!P.Caller)
      return All;
    return All.count(P.Caller) ? std::set{P.Caller} : UseGraph::CandidateSet();
  }

  void rank(Proposal &P, ArrayRef<const CallBase *> Sites) {
    CallFeatures Calls = describeCalls(Sites, P.Callee->Best);
    Calls.late_removes = !P.Caller;
    for (Candidate *Caller : callersOf(P))
      Calls.late_caller_instructions += Caller->Cost;
    if (P.Features = P.Callee->Features; !P.Features.empty())
      setCallFeatures(Calls, P.Features);
    P.Yield = Source.forecastInlining(P.Callee->function(), P.Features)
                  .value_or(roughGain(Calls)) /
              double(Calls.late_caller_instructions +
                     Calls.late_sites * P.Callee->Cost);
  }

  /// Returns the callers' variants as things now stand; none if one is barred.
  std::vector<Variant> variantsFor(const Proposal &P) {
    std::vector<Variant> Variants;
    const Variant &Callee = P.Callee->Best.Of;
    for (Candidate *Caller : callersOf(P)) {
      Variant &V = Variants.emplace_back(Caller->Best.Of);
      if (!Caller->IsFree || is_contained(V.Inlined, Callee.F) ||
          !mayInlineLate(*V.F, *Callee.F))
        return {};
      V.Inlined.push_back(Callee.F);
      for (Function *Inner : Callee.Inlined)
        if (!is_contained(V.Inlined, Inner) && mayInlineLate(*V.F, *Inner))
          V.Inlined.push_back(Inner);
    }
    return Variants;
  }

  /// Tries the best proposals that have no function in common.
  void runWave(int64_t Allowance) {
    struct Attempt {
      const Proposal *P;
      size_t NumCallers;
      uint64_t Key;
    };
    std::vector<Attempt> Wave;
    std::vector<Proposal *> Waiting;
    std::vector<Variant> All;
    DenseSet<const Candidate *> Busy;
    for (int64_t Taken = 0; !Queue.empty() && Waiting.size() < MaxWaiting &&
                            (Taken < Allowance || Wave.empty());
         Queue.pop()) {
      Proposal &P = *Queue.top().second;
      UseGraph::CandidateSet Touched = callersOf(P);
      Touched.insert(P.Callee);
      if (any_of(Touched, [&](Candidate *C) { return Busy.contains(C); })) {
        Waiting.push_back(&P);
        continue;
      }
      std::vector<Variant> Variants = variantsFor(P);
      int64_t Cost = 0;
      uint64_t Key = P.Callee->Key;
      for (const Variant &V : Variants)
        Key = mix(mix(Key, E.find(V.F)->Key), Cost += E.costOf(V));
      if (Variants.empty() || E.hasFailed(Key) || !E.affords(Taken + Cost))
        continue;
      Busy.insert(Touched.begin(), Touched.end());
      Wave.push_back({&P, Variants.size(), Key});
      append_range(All, Variants);
      Taken += Cost;
    }
    for (Proposal *P : Waiting)
      Queue.push({P->Yield, P});
    std::vector<Result> Results = E.measure(All);
    MutableArrayRef<Result> Rest = Results;
    for (auto [P, NumCallers, Key] : Wave) {
      if (!judge(*P, Rest.take_front(NumCallers)))
        E.noteFailure(Key);
      Rest = Rest.drop_front(NumCallers);
    }
  }

  /// Returns whether it adopts all. Some callers may gain though others do not.
  bool judge(const Proposal &P, MutableArrayRef<Result> Results) {
    int64_t Together = Uses.savingOf(Results).value_or(-1), Singly = 0;
    for (const Result &New : Results)
      Singly += std::max<int64_t>(Uses.savingOf(New).value_or(0), 0);
    logTrial(LateInlineKind);
    logLabel(P.Features, LateInlineAction,
             Singly ? std::max(Together, Singly) : Together);
    if (E.IsLabelling)
      return false;
    if (Together >= Singly && adoptIfSmaller(Results))
      return true;
    for (Result &New : Results)
      adoptIfSmaller(New);
    return false;
  }

  bool adoptIfSmaller(MutableArrayRef<Result> Results) {
    int64_t Saved = Uses.savingOf(Results).value_or(0);
    if (Saved > 0) {
      logStep(E, Results, Saved);
      Uses.adopt(Results);
    }
    return Saved > 0;
  }

  Engine &E;
  const Chooser &Source;
  UseGraph Uses;
  std::priority_queue<std::pair<double, Proposal *>> Queue;
};

} // namespace

void searchCalls(Engine &E, const Chooser &Source, double Share) {
  CallSearch(E, Source).run(Share);
}

} // namespace compiler_opt
