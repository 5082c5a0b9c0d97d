// The general-purpose instructions. Inputs and results are zero-extended to 64
// bits, and are in AT&T order: `sub A, B` is B - A.

#include "Machine.h"

namespace superopt {

static uint64_t deposit(uint64_t Value, uint64_t Mask) {
#ifdef __BMI2__
  return __builtin_ia32_pdep_di(Value, Mask);
#else
  uint64_t Result = 0;
  for (; Mask; Mask &= Mask - 1, Value >>= 1)
    Result |= Mask & -Mask & -(Value & 1);
  return Result;
#endif
}

static uint64_t extract(uint64_t Value, uint64_t Mask) {
#ifdef __BMI2__
  return __builtin_ia32_pext_di(Value, Mask);
#else
  uint64_t Result = 0;
  for (uint64_t Bit = 1; Mask; Mask &= Mask - 1, Bit <<= 1)
    Result |= Value & Mask & -Mask ? Bit : 0;
  return Result;
#endif
}

SUPEROPT_INLINE Lanes bitLength(Lanes Value) {
  return eachLane(Value,
                  [](uint64_t V) { return V ? 64 - __builtin_clzll(V) : 0; });
}

/// The lowest Count bits, for any Count.
SUPEROPT_INLINE Lanes maskOf(Lanes Count) {
  return Count < 64 ? (splat(1) << (Count & 63)) - 1 : splat(-1);
}

static Lanes highProduct(Lanes A, Lanes B, int Bits, bool Signed) {
  if (Signed)
    A = (Lanes)signExtend(A, Bits), B = (Lanes)signExtend(B, Bits);
  if (Bits < 64)
    return A * B >> Bits;
  Lanes High;
  for (int L = 0; L < NumLanes; ++L)
    High[L] = (unsigned __int128)A[L] * B[L] >> 64;
  if (Signed)
    High -= (A & (Lanes)((SignedLanes)B >> 63)) +
            (B & (Lanes)((SignedLanes)A >> 63));
  return High;
}

/// Divides High:Low, leaving the remainder and quotient in their place. Returns
/// 1 in the lanes that fault.
static Lanes divide(Lanes Divisors, Lanes &Low, Lanes &High, int Bits,
                    bool Signed) {
  Lanes Faults = {};
  uint64_t Mask = lowBits(Bits);
  for (int L = 0; L < NumLanes; ++L) {
    unsigned __int128 Dividend = (unsigned __int128)High[L] << Bits | Low[L];
    uint64_t Divisor = Divisors[L];
    bool DividendNegative = Signed && High[L] >> (Bits - 1);
    bool DivisorNegative = Signed && Divisor >> (Bits - 1);
    if (DividendNegative)
      Dividend = -Dividend & ((unsigned __int128)Mask << Bits | Mask);
    if (DivisorNegative)
      Divisor = -Divisor & Mask;
    if (Dividend >> Bits >= Divisor) {
      Faults[L] = 1;
      continue;
    }
    uint64_t Quotient =
        Bits < 64 ? uint64_t(Dividend) / Divisor : Dividend / Divisor;
    uint64_t Remainder = uint64_t(Dividend) - Quotient * Divisor;
    bool Negative = DividendNegative != DivisorNegative;
    Faults[L] = Signed && Quotient > Mask / 2 + Negative;
    Low[L] = Negative ? -Quotient : Quotient;
    High[L] = DividendNegative ? -Remainder : Remainder;
  }
  return Faults;
}

void Machine::runScalar(const Instruction &I, bool FlagsLive) {
  const Form &F = *I.F;
  Lanes In[3];
  In[0] = In[1] = In[2] = Lanes{};
  for (int N = 0, Count = 0; N < F.NumOperands; ++N)
    if (F.Parameters[N].Read)
      In[Count++] = read(I, N);
  Lanes A = In[0], B = In[1];
  const int Bits = F.Bits, Top = Bits - 1;
  const uint64_t Mask = lowBits(Bits);
  // Of Carry and Overflow, only the lowest bit counts.
  Lanes R, Second = {}, Carry = {}, Overflow = {};
  Lanes Count = A & uint64_t(Bits == 64 ? 63 : 31), LastOut = (Count - 1) & 63;

  auto Add = [&](Lanes X, Lanes Y, Lanes CarryIn) {
    R = X + Y + CarryIn;
    Carry = ((X & Y) | ((X | Y) & ~R)) >> Top;
    Overflow = ((X ^ R) & (Y ^ R)) >> Top;
  };
  auto Subtract = [&](Lanes X, Lanes Y, Lanes Borrow) {
    R = X - Y - Borrow;
    Carry = ((~X & Y) | ((~X | Y) & R)) >> Top;
    Overflow = ((X ^ Y) & (X ^ R)) >> Top;
  };

  switch (F.Operation) {
    // clang-format off
  case Op::Mov: R = A; break;
  case Op::Sext: R = (Lanes)signExtend(A, F.Parameters[0].Bits); break;
  case Op::SignFill: R = -(A >> Top); break;
  case Op::Xchg: R = B, Second = A; break;
  case Op::Cmov: R = condition(F.Variant) != 0 ? A : B; break;
  case Op::Set: R = condition(F.Variant); break;
  case Op::Add: Add(A, B, Lanes{}); break;
  case Op::Adc: Add(A, B, Words[CF]); break;
  case Op::Inc: Add(A, splat(1), Lanes{}); break;
  case Op::Sub: Subtract(B, A, Lanes{}); break;
  case Op::Sbb: Subtract(B, A, Words[CF]); break;
  case Op::Neg: Subtract(Lanes{}, A, Lanes{}); break;
  case Op::Dec: Subtract(A, splat(1), Lanes{}); break;
  case Op::And: R = A & B; break;
  case Op::Or: R = A | B; break;
  case Op::Xor: R = A ^ B; break;
  case Op::Not: R = ~A; break;
  case Op::Andn: R = A & ~B; break;
  case Op::Blsi: R = A & -A, Carry = bit(A != 0); break;
  case Op::Blsr: R = A & (A - 1), Carry = bit(A == 0); break;
  case Op::Blsmsk: R = A ^ (A - 1), Carry = bit(A == 0); break;
  case Op::Popcnt: R = popcount(A); break;
  case Op::Lzcnt: R = splat(Bits) - bitLength(A), Carry = bit(A == 0); break;
  case Op::Tzcnt: R = popcount(~A & (A - 1) & Mask), Carry = bit(A == 0); break;
    // clang-format on
  case Op::Bswap:
    R = eachLane(A, [](uint64_t V) { return __builtin_bswap64(V); }) >>
        (64 - Bits);
    break;
  case Op::Shl:
  case Op::Shld: {
    Lanes Value = F.Operation == Op::Shl ? B : In[2];
    R = Value << Count;
    if (F.Operation == Op::Shld)
      R |= B >> 1 >> (splat(Top) - Count);
    Carry = Value << LastOut >> Top;
    Overflow = (R ^ Value) >> Top;
    break;
  }
  case Op::Shr:
  case Op::Shrd: {
    Lanes Value = F.Operation == Op::Shr ? B : In[2];
    R = Value >> Count;
    if (F.Operation == Op::Shrd)
      R |= B << 1 << (splat(Top) - Count);
    Carry = Value >> LastOut;
    Overflow = (R ^ Value) >> Top;
    break;
  }
  case Op::Sar:
    R = (Lanes)(signExtend(B, Bits) >> (SignedLanes)Count);
    Carry = (Lanes)(signExtend(B, Bits) >> (SignedLanes)LastOut);
    break;
  case Op::Rol:
  case Op::Ror: {
    Lanes Left = (F.Operation == Op::Rol ? Count : -Count) & uint64_t(Top);
    R = B << Left | B >> (-Left & uint64_t(Top));
    Carry = F.Operation == Op::Rol ? R : R >> Top;
    Overflow = (R ^ B) >> Top;
    break;
  }
  case Op::Imul:
    R = A * B;
    if (FlagsLive || F.Parameters[1].Implied) {
      Second = highProduct(A, B, Bits, true);
      Carry = Overflow = bit(((Second + (R >> Top & 1)) & Mask) != 0);
    }
    break;
  case Op::Mul:
    R = A * B;
    Second = highProduct(A, B, Bits, false);
    Carry = Overflow = bit(Second != 0);
    break;
  case Op::Div:
  case Op::Idiv:
    Faulted |= divide(A, In[1], In[2], Bits, F.Operation == Op::Idiv) & Active;
    R = In[1], Second = In[2];
    break;
  case Op::Bsf:
  case Op::Bsr: {
    // A source of zero leaves the whole destination as it was.
    int Destination = I.Operands[1].Number;
    R = F.Operation == Op::Bsf ? popcount(~A & (A - 1)) : bitLength(A) - 1;
    if (Bits == 16)
      R |= Words[Destination] & ~Mask;
    store(Destination, A == 0 ? Words[Destination] : R);
    store(ZF, bit(A == 0));
    return;
  }
  case Op::Bt:
  case Op::Bts:
  case Op::Btr:
  case Op::Btc: {
    Lanes Chosen = splat(1) << (A & uint64_t(Top));
    R = F.Operation == Op::Bts   ? B | Chosen
        : F.Operation == Op::Btr ? B & ~Chosen
                                 : B ^ Chosen;
    Carry = bit((B & Chosen) != 0);
    break;
  }
  case Op::Bextr:
    R = ((A & 255) < 64 ? B >> (A & 63) : Lanes{}) & maskOf(A >> 8 & 255);
    break;
  case Op::Bzhi:
    R = B & maskOf(A & 255);
    Carry = bit((A & 255) > uint64_t(Top));
    break;
  case Op::Pdep:
    for (int L = 0; L < NumLanes; ++L)
      R[L] = deposit(B[L], A[L]);
    break;
  case Op::Pext:
    for (int L = 0; L < NumLanes; ++L)
      R[L] = extract(B[L], A[L]);
    break;
  default:
    return;
  }

  R &= Mask;
  Lanes Next = R;
  for (int N = 0; N < F.NumOperands; ++N)
    if (F.Parameters[N].Written) {
      write(I, N, Next);
      Next = Second & Mask;
    }
  if (!FlagsLive)
    return;
  Lanes Parity = F.Operation == Op::Popcnt ? Lanes{} : ~popcount(R & 255);
  Lanes Flags[] = {Carry, Parity, bit(R == 0), R >> Top, Overflow};
  bool Counted = F.Operation >= Op::Shl && F.Operation <= Op::Shrd;
  Lanes Changes = Counted ? Active & bit(Count != 0) : Active;
  for (int N = 0; N < 5; ++N)
    if (F.FlagsWritten >> N & 1)
      Words[CF + N] = Changes != 0 ? Flags[N] & 1 : Words[CF + N];
}

} // namespace superopt
