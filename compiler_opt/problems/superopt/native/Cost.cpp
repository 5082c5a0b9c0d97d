#include "Cost.h"

namespace superopt {

constexpr uint64_t WrongRegisterPenalty = 1, FaultPenalty = 10000;
constexpr Locations Registers = 0xffff;
constexpr Locations LowXmmHalves = Locations(0x55555555) << FirstXmm;

/// Arithmetic saturates, and anything divided by zero is zero.
static int64_t applyOperator(int64_t Kind, int64_t A, int64_t B) {
  constexpr int64_t Limit = int64_t(1) << 61;
  int Shift = B < 0 ? 0 : B > 62 ? 62 : B;
  __int128 R;
  // clang-format off
  switch (Kind) {
  case Token::Or: return A | B;
  case Token::And: return A & B;
  case Token::Less: return A < B;
  case Token::LessEqual: return A <= B;
  case Token::Greater: return A > B;
  case Token::GreaterEqual: return A >= B;
  case Token::Equal: return A == B;
  case Token::ShiftRight: return A >> Shift;
  case Token::Divide: return B ? A / B : 0;
  case Token::Modulo: return B ? A % B : 0;
  case Token::ShiftLeft: R = __int128(A) * (int64_t(1) << Shift); break;
  case Token::Plus: R = __int128(A) + B; break;
  case Token::Minus: R = __int128(A) - B; break;
  default: R = __int128(A) * B; break;
  }
  // clang-format on
  return R > Limit ? Limit : R < -Limit ? -Limit : R;
}

int64_t evaluate(const Goal &G, const Terms &T) {
  const int64_t Values[] = {T.Binsize,     T.Size,   T.Latency, T.Measured,
                            T.Correctness, T.SseAvx, T.Nongoal};
  int64_t Stack[MaxTokens];
  int Depth = 0;
  for (int N = 0; N < G.NumTokens; ++N) {
    const Token &K = G.Expression[N];
    if (K.Kind <= Token::Term) {
      Stack[Depth++] = K.Kind == Token::Term ? Values[K.Value] : K.Value;
    } else {
      --Depth;
      Stack[Depth - 1] = applyOperator(K.Kind, Stack[Depth - 1], Stack[Depth]);
    }
  }
  return Stack[0];
}

static Locations joinHalves(const uint64_t (&Halves)[2]) {
  return Locations(Halves[1]) << 64 | Halves[0];
}

Scorer::Scorer(const Architecture &Arch, const Goal &G)
    : Arch(Arch), G(G), DefinedIn(joinHalves(G.DefinedIn)),
      TargetWrites(joinHalves(G.TargetWrites)), M(Arch) {
  for (int N = 0; N < G.NumOutputs; ++N)
    LiveOut |= only(G.Outputs[N].Location);
}

SUPEROPT_INLINE Lanes Scorer::distance(int Location, const Output *Wanted,
                                       const Lanes *Expected, int Words) const {
  Lanes Bits = popcount((M.Words[Location] ^ Expected[0]) & Wanted[0].Mask);
  if (Words == 2)
    Bits += popcount((M.Words[Location + 1] ^ Expected[1]) & Wanted[1].Mask);
  return Bits;
}

Lanes Scorer::errors(const Program &P, const Dataflow &Flow, const Cases &On,
                     int64_t Block) {
  ++BlocksRun;
  const Lanes *Inputs = On.Inputs + Block * Arch.NumLocations;
  const Lanes *Expected = On.Expected + Block * G.NumOutputs;
  Locations Compared = (Flow.Writes | TargetWrites) & LiveOut;
  Locations Used = Flow.Reads | Flow.Writes;
  for (Locations Load = (Used & ~AllFlags) | (Flow.LiveIn & (Used | Compared));
       Load;) {
    int L = takeLowest(Load);
    M.Words[L] = Inputs[L];
  }
  M.run(P, Flow);

  Lanes Total = {};
  for (int N = 0, Words; N < G.NumOutputs; N += Words) {
    const Output &Wanted = G.Outputs[N];
    // The two halves of an xmm register are consecutive outputs.
    Words = Wanted.Location >= FirstXmm && Wanted.Location < CF ? 2 : 1;
    if (!(Compared & only(Wanted.Location)))
      continue;
    Lanes Closest = distance(Wanted.Location, &Wanted, Expected + N, Words);
    Locations Others =
        Used & (Words == 2 ? LowXmmHalves : Registers) & ~only(Wanted.Location);
    if (!Wanted.Relaxed || !sum(Closest))
      Others = 0;
    while (Others) {
      Lanes Other = distance(takeLowest(Others), &Wanted, Expected + N, Words) +
                    WrongRegisterPenalty;
      Closest = Other < Closest ? Other : Closest;
    }
    Total += Closest;
  }
  Lanes Real = bit(Lanes{0, 1, 2, 3, 4, 5, 6, 7} <
                   uint64_t(On.Count - Block * NumLanes));
  M.Executed &= -Real;
  return (M.Faulted != 0 ? splat(FaultPenalty) : Total) & -Real;
}

int64_t Scorer::score(const Program &P, const Dataflow &Flow, const Cases &On,
                      int64_t Strictness, double Bound, Terms &T) {
  T = {Flow.Bytes,
       Flow.Size,
       Flow.Latency,
       Flow.HasJumps ? 0 : Flow.Size,
       0,
       Flow.MixesSseAndAvx,
       0};
  for (int N = 0; N < G.NumNongoals; ++N)
    T.Nongoal |= G.NongoalHashes[N] == Flow.Hash;
  int64_t Cost = evaluate(G, T), Executed = 0;
  for (int64_t Block = 0; Block * NumLanes < On.Count; ++Block) {
    if (G.Monotone && Cost > Bound)
      break;
    int64_t Errors = sum(errors(P, Flow, On, Block));
    T.Correctness += Strictness * Errors;
    if (Flow.HasJumps) {
      Executed += sum(M.Executed);
      T.Measured = (Executed + On.Count / 2) / On.Count;
    }
    if (Errors || Flow.HasJumps)
      Cost = evaluate(G, T);
  }
  return Cost;
}

int64_t Scorer::findFailure(const Program &P, const Dataflow &Flow,
                            const Cases &On) {
  for (int64_t Block = 0; Block * NumLanes < On.Count; ++Block) {
    Lanes Errors = errors(P, Flow, On, Block);
    if (sum(Errors))
      for (int L = 0;; ++L)
        if (Errors[L])
          return Block * NumLanes + L;
  }
  return -1;
}

} // namespace superopt
