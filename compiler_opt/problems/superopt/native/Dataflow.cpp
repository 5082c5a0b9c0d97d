// Liveness and definedness. Jumps only go forwards, so one pass finds each.

#include "Program.h"

namespace superopt {

bool Dataflow::findLive(const Program &P, Locations LiveOut) {
  Locations Needed = LiveOut, NeededAt[MaxLabels];
  int Count = 0, CountAt[MaxLabels];
  uint64_t Placed = 0;
  for (int N = P.Size - 1; N >= 0; --N) {
    const Instruction &I = P[N];
    LiveAfter[N] = Needed;
    Op O = I.F->Operation;
    int Target = I.Operands[0].Number;
    if (!I.F->isControl()) {
      IsLive[N] = I.Writes & Needed;
      Needed = IsLive[N] ? (Needed & ~I.Kills) | I.Reads : Needed;
    } else if (O == Op::Label) {
      IsLive[N] = false;
      Placed |= uint64_t(1) << Target;
      NeededAt[Target] = Needed;
      CountAt[Target] = Count;
    } else if (O == Op::Return) {
      IsLive[N] = Count > 0;
      Needed = LiveOut;
    } else {
      if (!(Placed >> Target & 1))
        return false;
      IsLive[N] = Count > CountAt[Target];
      if (IsLive[N])
        Needed = NeededAt[Target] | (O == Op::Branch ? Needed | I.Reads : 0);
    }
    Count += IsLive[N];
  }
  LiveIn = Needed;
  return true;
}

void Dataflow::lengthenFarJumps(const Program &P) {
  int FromEnd = 0, FromEndAt[MaxLabels];
  for (int N = NumLive - 1; N >= 0; --N) {
    const Instruction &I = P[Live[N]];
    int Target = I.Operands[0].Number, Extra = 0;
    if (I.F->Operation == Op::Label)
      FromEndAt[Target] = FromEnd;
    if (I.F->Rule == Encoding::Jump && FromEnd - FromEndAt[Target] > 127)
      Extra = I.F->Operation == Op::Jump ? 3 : 4;
    FromEnd += I.Bytes + Extra;
    Bytes += Extra;
  }
}

bool Dataflow::analyse(const Program &P, Locations DefinedIn,
                       Locations LiveOut) {
  Culprit = -1;
  if (!findLive(P, LiveOut))
    return false;
  constexpr Locations Unreachable = ~Locations(0);
  Locations Defined = DefinedIn, DefinedAt[MaxLabels], AtExit = Unreachable;
  uint64_t Targeted = 0;
  unsigned VectorStyles = 0;
  NumLive = 0, Reads = Writes = 0, Hash = 0, HasJumps = false;
  // The closing ret.
  Size = Bytes = Latency = 1;
  for (int N = 0; N < P.Size; ++N) {
    const Instruction &I = P[N];
    const Form &F = *I.F;
    int Target = I.Operands[0].Number;
    DefinedBefore[N] = Defined;
    if (F.Operation == Op::Label && (Targeted >> Target & 1)) {
      Defined &= DefinedAt[Target];
      IsLive[N] = true;
      --Size;
    }
    if (IsLive[N]) {
      if (I.Reads & ~Defined) {
        Culprit = N;
        return false;
      }
      Live[NumLive++] = N;
      Reads |= I.Reads, Writes |= I.Writes;
      ++Size, Bytes += I.Bytes, Latency += I.Latency;
      Hash = (Hash + I.Hash + 1) * 0x9e3779b97f4a7c15;
      Hash ^= Hash >> 29;
      if (F.isVector())
        VectorStyles |= F.Rule == Encoding::Sse ? 1 : 2;
      if (F.isControl() && F.Operation != Op::Label) {
        HasJumps = true;
        if (F.Operation == Op::Return) {
          AtExit &= Defined;
        } else {
          bool First = !(Targeted >> Target & 1);
          DefinedAt[Target] = First ? Defined : DefinedAt[Target] & Defined;
          Targeted |= uint64_t(1) << Target;
        }
        if (F.Operation != Op::Branch)
          Defined = Unreachable;
      }
    }
    // Writing part of a register counts, and the test cases check the rest.
    Defined |= (I.Writes & ~AllFlags) | I.Kills;
    Defined &= ~(Locations(I.FlagsUndefined) << CF);
  }
  DefinedBefore[P.Size] = Defined;
  MixesSseAndAvx = VectorStyles == 3;
  if (HasJumps && Bytes > 127)
    lengthenFarJumps(P);
  Culprit = P.Size;
  return !(LiveOut & AllFlags & ~(Defined & AtExit));
}

} // namespace superopt
