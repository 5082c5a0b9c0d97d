#include "UseGraph.h"
#include "BuildContext.h"
#include "Measure.h"
#include "llvm/IR/InstrTypes.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Another module may keep its own copy of a function that this one drops.
constexpr double CreditForShared = 0.6;

/// A twin's code stays, with the function that it is folded into.
int64_t bytesFreedBy(const Candidate &C) {
  bool MayStay = isShared(C.function()) && stage() != Stage::MergedLink;
  return C.IsFree * C.Best.Bytes * (MayStay ? CreditForShared : 1);
}

} // namespace

UseGraph::UseGraph(Engine &E) : E(E) {
  SmallVector<Candidate *> All;
  for (Candidate &C : E.Candidates) {
    const Function &F = C.function();
    if (!F.isDiscardableIfUnused() || any_of(F.uses(), [&](const Use &U) {
          const auto *Call = dyn_cast<CallBase>(U.getUser());
          return !Call || !Call->isCallee(&U) || !E.find(Call->getCaller());
        }))
      Pinned.insert(&C);
    link(C);
    All.push_back(&C);
  }
  // Rules may have left some unused.
  dropUnused(std::move(All));
}

SmallVector<Candidate *> UseGraph::usedBy(const Result &User) {
  SmallVector<Candidate *> Used;
  for (uint64_t Symbol : User.Code.References)
    if (Candidate *C = E.find(Symbol); C && &C->function() != User.Of.F)
      Used.push_back(C);
  return Used;
}

void UseGraph::link(Candidate &C) {
  Live.insert(&C);
  for (Candidate *Used : usedBy(C.Best))
    Users[Used].insert(&C);
}

void UseGraph::unlink(Candidate &C) {
  Live.erase(&C);
  for (Candidate *Used : usedBy(C.Best))
    Users[Used].erase(&C);
}

void UseGraph::dropUnused(SmallVector<Candidate *> Suspects) {
  while (!Suspects.empty())
    if (Candidate &C = *Suspects.pop_back_val();
        isLive(C) && !isPinned(C) && Users[&C].empty()) {
      unlink(C);
      Suspects.append(usedBy(C.Best));
    }
}

std::optional<int64_t> UseGraph::savingOf(ArrayRef<Result> Results) {
  DenseMap<const Candidate *, int64_t> UsersLost;
  // Those whose old code is taken away already.
  DenseSet<const Candidate *> Replaced;
  SmallVector<Candidate *> Suspects;
  auto TakeAway = [&](Candidate &C) {
    Replaced.insert(&C);
    for (Candidate *Used : usedBy(C.Best)) {
      ++UsersLost[Used];
      Suspects.push_back(Used);
    }
  };
  int64_t Saved = 0;
  for (const Result &New : Results) {
    Candidate &C = *E.find(New.Of.F);
    if (!New.IsAllowed || !isLive(C))
      return std::nullopt;
    Saved += C.Best.Bytes - New.Bytes;
    TakeAway(C);
    for (Candidate *Used : usedBy(New)) {
      if (!isLive(*Used))
        return std::nullopt;
      --UsersLost[Used];
    }
  }
  while (!Suspects.empty())
    if (Candidate &C = *Suspects.pop_back_val();
        !isPinned(C) && !Replaced.contains(&C) &&
        UsersLost[&C] == int64_t(Users[&C].size())) {
      Saved += bytesFreedBy(C);
      TakeAway(C);
    }
  return Saved;
}

void UseGraph::adopt(MutableArrayRef<Result> Results) {
  SmallVector<Candidate *> Suspects;
  for (Result &New : Results) {
    Candidate &C = *E.find(New.Of.F);
    Suspects.append(usedBy(C.Best));
    unlink(C);
    C.Best = std::move(New);
    link(C);
  }
  dropUnused(std::move(Suspects));
}

} // namespace compiler_opt
