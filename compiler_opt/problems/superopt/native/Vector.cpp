// The 128-bit instructions, computed an element at a time.

#include "Machine.h"

namespace superopt {

SUPEROPT_INLINE Lanes clamp(SignedLanes Value, int64_t Low, int64_t High) {
  SignedLanes Lowest = SignedLanes{} + Low, Highest = SignedLanes{} + High;
  return (Lanes)(Value < Lowest ? Lowest : Value > Highest ? Highest : Value);
}

/// Operations whose result depends on one element of each input.
static Lanes combineElements(Op O, Lanes A, Lanes B, int Bits) {
  SignedLanes SignedA = signExtend(A, Bits), SignedB = signExtend(B, Bits);
  int64_t Largest = lowBits(Bits - 1);
  // clang-format off
  switch (O) {
  case Op::VAnd: return A & B;
  case Op::VAndn: return A & ~B;
  case Op::VOr: return A | B;
  case Op::VXor: return A ^ B;
  case Op::VAdd: return A + B;
  case Op::VSub: return B - A;
  case Op::VAddSat: return clamp(SignedB + SignedA, ~Largest, Largest);
  case Op::VSubSat: return clamp(SignedB - SignedA, ~Largest, Largest);
  case Op::VAddUsat: return clamp((SignedLanes)(B + A), 0, lowBits(Bits));
  case Op::VSubUsat: return clamp((SignedLanes)(B - A), 0, lowBits(Bits));
  case Op::VAvg: return (A + B + 1) >> 1;
  case Op::VAbs: return SignedA < 0 ? -A : A;
  case Op::VMul: return A * B;
  case Op::VMulHalves: return (A & lowBits(32)) * (B & lowBits(32));
  case Op::VEqual: return (Lanes)(A == B);
  case Op::VGreater: return (Lanes)(SignedB > SignedA);
  case Op::VMin: return SignedA < SignedB ? A : B;
  case Op::VMax: return SignedA > SignedB ? A : B;
  case Op::VUmin: return A < B ? A : B;
  case Op::VUmax: return A > B ? A : B;
  default: return A;
  }
  // clang-format on
}

void Machine::runVector(const Instruction &I) {
  const Form &F = *I.F;
  Pair In[3] = {};
  int NumInputs = 0;
  for (int N = 0; N < F.NumOperands && F.Parameters[N].Read; ++N) {
    const Operand &O = I.Operands[N];
    int Width = F.Parameters[N].Bits;
    Lanes *Half = In[NumInputs++].Half;
    if (O.Kind == Xmm) {
      Half[0] = Words[FirstXmm + 2 * O.Number] & lowBits(Width);
      Half[1] = Width == 128 ? Words[FirstXmm + 2 * O.Number + 1] : Lanes{};
    } else if (O.Kind == StackSlot) {
      Half[0] = readSlot(O.Number, 0), Half[1] = readSlot(O.Number, 1);
    } else {
      Half[0] = read(I, N);
    }
  }
  const Pair &A = In[0], &B = In[1], &C = In[2];
  const int Bits = F.Bits, Count = 128 / Bits, Imm = I.Constant;

  if (F.Operation == Op::VTest) {
    store(ZF, bit(((A.Half[0] & B.Half[0]) | (A.Half[1] & B.Half[1])) == 0));
    store(CF, bit(((A.Half[0] & ~B.Half[0]) | (A.Half[1] & ~B.Half[1])) == 0));
    for (int Flag : {PF, SF, OF})
      store(Flag, Lanes{});
    return;
  }

  // Elements beyond either end are zero.
  auto AtWidth = [](const Pair &From, int Index, int Width) {
    unsigned At = Index * Width;
    return At < 128 ? From.Half[At / 64] >> (At % 64) & lowBits(Width)
                    : Lanes{};
  };
  auto At = [&](const Pair &From, int Index) {
    return AtWidth(From, Index, Bits);
  };
  auto Element = [&](int E) -> Lanes {
    Lanes Shift = A.Half[0];
    switch (F.Operation) {
    case Op::VShl:
      return Shift < 64 ? At(B, E) << (Shift & 63) : Lanes{};
    case Op::VShr:
      return Shift < 64 ? At(B, E) >> (Shift & 63) : Lanes{};
    case Op::VSar:
      return (Lanes)(signExtend(At(B, E), Bits) >>
                     (SignedLanes)(Shift < 64 ? Shift : splat(63)));
    case Op::VShlBytes:
      return At(B, E - Imm);
    case Op::VShrBytes:
      return At(B, E + Imm);
    case Op::VAlign:
      return At(B, E + Imm) | At(C, E + Imm - 16);
    case Op::VShuffle:
      if (E < F.Variant || E >= F.Variant + 4)
        return At(B, E);
      return At(B, F.Variant + (Imm >> (E % 4 * 2) & 3));
    case Op::VShuffleTwo:
      return At(E < 2 ? C : B, Imm >> (E * 2) & 3);
    case Op::VLookup: {
      Lanes Index = At(A, E);
      Lanes Half = (Index & 8) != 0 ? B.Half[1] : B.Half[0];
      return Index < 128 ? Half >> ((Index & 7) << 3) : Lanes{};
    }
    case Op::VBlend:
      return At(Imm >> E & 1 ? B : C, E);
    case Op::VUnpack:
      return At(E % 2 ? A : B, F.Variant + E / 2);
    case Op::VBroadcast:
      return At(A, 0);
    case Op::VZext:
    case Op::VSext: {
      int Narrow = F.Parameters[0].Bits / Count;
      Lanes Value = AtWidth(A, E, Narrow);
      return F.Operation == Op::VZext ? Value
                                      : (Lanes)signExtend(Value, Narrow);
    }
    case Op::VExtract:
      return E == 0 ? At(B, Imm % Count) : Lanes{};
    case Op::VInsert:
      return E == Imm % Count ? At(B, 0) : At(C, E);
    default:
      return combineElements(F.Operation, At(A, E), At(B, E), Bits);
    }
  };

  Pair R = {};
  for (int E = 0; E < Count; ++E)
    if (F.Operation == Op::VSigns)
      R.Half[0] |= At(A, E) >> (Bits - 1) << E;
    else
      R.Half[E * Bits / 64] |= (Element(E) & lowBits(Bits)) << (E * Bits % 64);

  int Last = F.NumOperands - 1;
  const Operand &O = I.Operands[Last];
  if (O.Kind == Register)
    return store(O.Number, R.Half[0]);
  for (int Half = 0; Half < 2; ++Half)
    if (O.Kind == Xmm)
      store(FirstXmm + 2 * O.Number + Half, R.Half[Half]);
    else
      writeSlot(O.Number, Half, R.Half[Half]);
}

} // namespace superopt
