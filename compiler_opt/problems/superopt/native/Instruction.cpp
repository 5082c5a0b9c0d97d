// Checks an instruction's operands, and works out what it reads and writes.

#include "Program.h"

namespace superopt {

/// The cycles that a load from the stack adds.
constexpr int LoadLatency = 4;

static bool isShift(Op O) { return O >= Op::Shl && O <= Op::Shrd; }

/// Whether the result ignores the inputs when they are one register.
static bool cancelsItself(Op O) {
  return O == Op::Xor || O == Op::Sub || O == Op::Sbb || O == Op::VXor ||
         O == Op::VSub || O == Op::VEqual || O == Op::VGreater ||
         O == Op::VAndn;
}

static void addFlags(Instruction &I) {
  const Form &F = *I.F;
  unsigned Written = F.FlagsWritten, Undefined = F.FlagsUndefined;
  bool Always = true;
  if (Written && isShift(F.Operation)) {
    Always = I.Operands[0].Kind == Immediate;
    // A count in %cl may be any of them.
    int Count = (Always ? I.Constant : 63) & (F.Bits == 64 ? 63 : 31);
    if (Count == 0)
      Written = 0;
    if (Count > 1)
      Undefined |= 1 << (OF - CF);
    if (Count >= F.Bits && (F.Operation == Op::Shl || F.Operation == Op::Shr))
      Undefined |= 1;
  }
  Locations Changed = Locations(Written | Undefined) << CF;
  I.Reads |= Locations(F.FlagsRead) << CF;
  I.Writes |= Changed;
  if (Always)
    I.Kills |= Changed;
  I.FlagsUndefined = Undefined;
}

static int64_t wrapToWidth(int64_t Value, int Bits) {
  return int64_t(uint64_t(Value) << (64 - Bits)) >> (64 - Bits);
}

static uint32_t hashOf(const Encoded &E) {
  uint64_t Words[4], Hash = 0;
  std::memcpy(Words, &E, sizeof(Words));
  for (uint64_t Word : Words) {
    Hash = (Hash ^ Word) * 0x9e3779b97f4a7c15;
    Hash ^= Hash >> 32;
  }
  return Hash;
}

bool Architecture::complete(Instruction &I) const {
  const Form &F = Forms[I.FormIndex];
  I.F = &F;
  I.Reads = I.Writes = I.Kills = 0;
  I.Latency = F.Latency;
  int SlotsUsed = 0;
  bool HasConstant = false;
  for (int N = 0; N < F.NumOperands; ++N) {
    const Parameter &P = F.Parameters[N];
    const Operand &O = I.Operands[N];
    if (!(P.Kinds & O.Kind))
      return false;
    Locations Touched = 0;
    bool Whole = true;
    switch (O.Kind) {
    case Register:
    case HighByte:
      if (O.Number == Rsp || (O.Kind == HighByte && O.Number > 3) ||
          (P.Fixed != NoRegister && O.Number != P.Fixed))
        return false;
      Touched = only(O.Number);
      Whole = P.Bits >= 32;
      break;
    case Xmm:
      Touched = Locations(3) << (FirstXmm + 2 * O.Number);
      break;
    case StackSlot: {
      const Slot &S = Slots[O.Number];
      // On entry %rsp is 8 past a multiple of 16.
      if (++SlotsUsed > 1 || S.Bits != P.Bits || (P.Written && !S.Writable) ||
          (P.Aligned && (S.Offset + 8) % 16))
        return false;
      Touched = cellsOf(O.Number);
      I.Latency += P.Read ? LoadLatency : 0;
      break;
    }
    case Immediate:
      I.Constant =
          P.ByteImmediate ? I.Constant & 255 : wrapToWidth(I.Constant, P.Bits);
      HasConstant = true;
      break;
    case Address:
      if (O.Number != NoRegister)
        Touched |= only(O.Number);
      if (O.Index != NoRegister)
        Touched |= only(O.Index);
      if (F.Bits < 64)
        I.Constant = int32_t(I.Constant);
      HasConstant = true;
      break;
    }
    if (P.Read)
      I.Reads |= Touched;
    if (P.Written) {
      I.Writes |= Touched;
      I.Kills |= Whole ? Touched : 0;
    }
  }
  // The result is undefined once the count exceeds the width.
  if ((F.Operation == Op::Shld || F.Operation == Op::Shrd) && F.Bits == 16 &&
      (I.Constant & 31) > 15)
    return false;
  if (!HasConstant)
    I.Constant = 0;
  for (int N = F.NumOperands; N < MaxOperands; ++N)
    I.Operands[N] = {};
  const Operand &A = I.Operands[0], &B = I.Operands[1];
  if (cancelsItself(F.Operation) && A.Kind == B.Kind && A.Number == B.Number)
    I.Reads = 0;
  addFlags(I);
  int Bytes = encodedBytes(I);
  I.Bytes = Bytes;
  I.Hash = hashOf(I);
  return Bytes >= 0;
}

} // namespace superopt
