#include "Chain.h"

namespace superopt {

constexpr double NoBound = __builtin_inf();

bool Chain::decode(const Encoded *Code, int Size, Program &P) const {
  for (P.Size = 0; P.Size < Size; ++P.Size) {
    static_cast<Encoded &>(P[P.Size]) = Code[P.Size];
    if (!Arch.complete(P[P.Size]))
      return false;
  }
  return true;
}

bool Chain::restart(const Settings &With, uint64_t Seed) {
  if (!Judge.analyse(candidate(), Flows[!Now]))
    return false;
  Now = !Now;
  S = With;
  Rng.State = Seed;
  Best.Size = Latest.Size = -1;
  BestCost = S.BestCost, BestTieBreak = S.BestTieBreak;
  setCases(Active, Reserve);
  return true;
}

void Chain::setCases(const Cases &Scored, const Cases &HeldBack) {
  Active = Scored, Reserve = HeldBack;
  std::memset(Floors, 0, sizeof(Floors));
  if (S.Strictness)
    Cost = Judge.score(current(), Flows[Now], Active, S.Strictness, NoBound,
                       CurrentTerms);
}

/// Remembers the current program if it is right and at least as good as any.
int64_t Chain::record() {
  const Terms &T = CurrentTerms;
  if (T.Correctness || Cost > BestCost)
    return -1;
  int64_t TieBreak = (T.Latency + T.Size) * 65536 + T.Binsize;
  if (Cost < BestCost || TieBreak < BestTieBreak) {
    if (int64_t Failed = Judge.findFailure(current(), Flows[Now], Reserve);
        Failed >= 0)
      return Failed;
    Best = current();
    BestCost = Cost, BestTieBreak = TieBreak;
  }
  Latest = current();
  return -1;
}

int64_t Chain::advance(unsigned Set, int64_t Count) {
  for (; Count > 0; --Count) {
    ++Proposals;
    Program &P = candidate();
    Dataflow &Flow = Flows[!Now];
    P = current();
    if (!Proposer(Arch, S.From, Rng, P, Flows[Now]).apply(Rng.among(Set)) ||
        !Judge.analyse(P, Flow))
      continue;
    ++Valid;
    // Drawing the threshold first lets most proposals fail on a few cases.
    float Uniform = ((Rng.next() >> 40) + 1) * 0x1p-24f;
    double Bound = Cost - __builtin_logf(Uniform) / S.Beta;
    bool Changed = Flow.Hash != Flows[Now].Hash;
    if (Changed || !S.Shortcuts) {
      Floor &Known = Floors[Flow.Hash % NumFloors];
      if (S.Shortcuts && Known.Hash == Flow.Hash && Known.Cost > Bound &&
          Flow.Hash)
        continue;
      Terms T;
      int64_t New = Judge.score(P, Flow, Active, S.Strictness,
                                S.Shortcuts ? Bound : NoBound, T);
      Known = {Flow.Hash, New};
      if (New > Bound)
        continue;
      Cost = New, CurrentTerms = T;
    }
    Now = !Now;
    ++Accepted;
    if (int64_t Failed = Changed ? record() : -1; Failed >= 0)
      return Failed;
  }
  return -1;
}

Progress Chain::progress() {
  unsigned Possible =
      Proposer(Arch, S.From, Rng, current(), Flows[Now]).possible();
  return {Rng.State,    Cost,     CurrentTerms.Correctness, BestCost,
          BestTieBreak, Possible, current().Size,           Proposals,
          Valid,        Accepted, Judge.BlocksRun};
}

} // namespace superopt
