// Operands and control flow. A lane that takes a jump waits at its label.

#include "Machine.h"

namespace superopt {

SUPEROPT_INLINE Lanes Machine::condition(int Code) const {
  Lanes Holds;
  // clang-format off
  switch (Code / 2) {
  case 0: Holds = Words[OF]; break;
  case 1: Holds = Words[CF]; break;
  case 2: Holds = Words[ZF]; break;
  case 3: Holds = Words[CF] | Words[ZF]; break;
  case 4: Holds = Words[SF]; break;
  case 5: Holds = Words[PF]; break;
  case 6: Holds = Words[SF] ^ Words[OF]; break;
  default: Holds = Words[ZF] | (Words[SF] ^ Words[OF]); break;
  }
  // clang-format on
  return Holds ^ uint64_t(Code & 1);
}

// No cell straddles the two halves of a 128-bit slot.
Lanes Machine::readSlot(int Number, int Half) const {
  const Slot &S = Arch.Slots[Number];
  Lanes Value = {};
  for (int C = S.FirstCell, At = 0; At < S.Bits; At += Arch.LocationBits[C++])
    if (At / 64 == Half)
      Value |= (Words[C] & lowBits(Arch.LocationBits[C])) << (At % 64);
  return Value;
}

void Machine::writeSlot(int Number, int Half, Lanes Value) {
  const Slot &S = Arch.Slots[Number];
  for (int C = S.FirstCell, At = 0; At < S.Bits; At += Arch.LocationBits[C++])
    if (At / 64 == Half)
      store(C, Value >> (At % 64) & lowBits(Arch.LocationBits[C]));
}

SUPEROPT_INLINE Lanes Machine::read(const Instruction &I, int N) const {
  const Operand &O = I.Operands[N];
  uint64_t Mask = lowBits(I.F->Parameters[N].Bits);
  if (O.Kind == Register)
    return Words[O.Number] & Mask;
  if (O.Kind == Immediate)
    return splat(I.Constant & Mask);
  if (O.Kind == Address) {
    Lanes Value = splat(I.Constant);
    if (O.Number != NoRegister)
      Value += Words[O.Number];
    if (O.Index != NoRegister)
      Value += Words[O.Index] << __builtin_ctz(O.Scale);
    return Value & Mask;
  }
  return O.Kind == HighByte ? Words[O.Number] >> 8 & 255
                            : readSlot(O.Number, 0);
}

/// Value has no bits beyond the operand's width.
SUPEROPT_INLINE void Machine::write(const Instruction &I, int N, Lanes Value) {
  const Operand &O = I.Operands[N];
  int Bits = I.F->Parameters[N].Bits;
  if (O.Kind == Register)
    store(O.Number,
          Bits >= 32 ? Value : (Words[O.Number] & ~lowBits(Bits)) | Value);
  else if (O.Kind == HighByte)
    store(O.Number, (Words[O.Number] & ~uint64_t(0xff00)) | Value << 8);
  else
    writeSlot(O.Number, 0, Value);
}

void Machine::run(const Program &P, const Dataflow &Flow) {
  Lanes Waiting[MaxLabels];
  uint64_t Awaited = 0;
  Masked = Flow.HasJumps;
  Active = splat(1);
  Faulted = Lanes{};
  Executed = splat(Masked ? 1 : Flow.Size);
  for (int N = 0; N < Flow.NumLive; ++N) {
    const Instruction &I = P[Flow.Live[N]];
    Op O = I.F->Operation;
    int Target = I.Operands[0].Number;
    if (Masked && O != Op::Label)
      Executed += Active;
    if (I.F->isVector()) {
      runVector(I);
    } else if (!I.F->isControl()) {
      runScalar(I, I.Writes & Flow.LiveAfter[Flow.Live[N]] & AllFlags);
    } else if (O == Op::Label) {
      Active |= Waiting[Target];
    } else if (O == Op::Return) {
      // These lanes never reach the closing ret, which is already counted.
      Executed -= Active;
      Active = Lanes{};
    } else {
      Lanes Taken = O == Op::Jump ? Active : Active & condition(I.F->Variant);
      Waiting[Target] = Awaited >> Target & 1 ? Waiting[Target] | Taken : Taken;
      Awaited |= uint64_t(1) << Target;
      Active ^= Taken;
    }
  }
}

} // namespace superopt
