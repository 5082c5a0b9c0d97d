// How many bytes an assembler takes for an instruction.

#include "Program.h"

namespace superopt {

static bool fitsByte(int64_t Value) { return Value == int8_t(Value); }
static bool fits32(int64_t Value) { return Value == int32_t(Value); }
static bool isExtended(uint8_t Number) {
  return Number >= 8 && Number != NoRegister;
}
static bool isAccumulator(const Operand &O) {
  return O.Kind == Register && O.Number == 0;
}

/// The SIB byte and the displacement.
static int addressBytes(const Operand &O, int64_t Displacement) {
  if (O.Number == NoRegister)
    return 5;
  int Sib = O.Index != NoRegister || (O.Number & 7) == 4;
  if (Displacement == 0 && (O.Number & 7) != 5)
    return Sib;
  return Sib + (fitsByte(Displacement) ? 1 : 4);
}

/// The immediate, less the ModRM byte where a short form has none.
static int immediateBytes(const Instruction &I) {
  const Form &F = *I.F;
  if (F.Parameters[0].ByteImmediate)
    return F.Rule == Encoding::Shift && I.Constant == 1 ? 0 : 1;
  int Full = F.Bits == 64 ? 4 : F.Bits / 8;
  const Operand &Destination = I.Operands[1];
  switch (F.Rule) {
  case Encoding::Mov:
    if (!fits32(I.Constant))
      return 7;
    return Full - (Destination.Kind != StackSlot && F.Bits < 64);
  case Encoding::Alu:
    if (F.Bits > 8 && fitsByte(I.Constant))
      return 1;
    return Full - isAccumulator(Destination);
  case Encoding::Test:
    return Full - isAccumulator(Destination);
  default:
    return fitsByte(I.Constant) ? 1 : Full;
  }
}

int Architecture::encodedBytes(const Instruction &I) const {
  const Form &F = *I.F;
  const Operand &A = I.Operands[0], &B = I.Operands[1];
  if (!fits32(I.Constant) && !(F.Rule == Encoding::Mov && B.Kind == Register))
    return -1;
  int Bytes = F.FixedBytes;
  bool Rex = F.Wide, UsesHighByte = false;
  for (int N = 0; N < F.NumOperands; ++N) {
    const Operand &O = I.Operands[N];
    switch (O.Kind) {
    case Register:
      Rex |= O.Number >= (F.Parameters[N].Bits == 8 ? 4 : 8);
      break;
    case HighByte:
      UsesHighByte |= !F.Parameters[N].Implied;
      break;
    case Xmm:
      Rex |= O.Number >= 8;
      break;
    case StackSlot:
      Bytes += fitsByte(Slots[O.Number].Offset) ? 2 : 5;
      break;
    case Address:
      Rex |= isExtended(O.Number) || isExtended(O.Index);
      Bytes += addressBytes(O, I.Constant);
      break;
    case Immediate:
      Bytes += immediateBytes(I);
      break;
    }
  }
  if (Rex && UsesHighByte)
    return -1;
  if (F.Rule == Encoding::Vex3)
    return Bytes + 1;
  if (F.Rule == Encoding::Vex2) {
    const Operand &ModRm = B.Kind == StackSlot ? B : I.Operands[F.ModRmOperand];
    return Bytes + (F.Wide || (ModRm.Kind != StackSlot && ModRm.Number >= 8));
  }
  if (F.Rule == Encoding::Xchg && F.Bits > 8) {
    // The short form of %eax with itself is nop, which does not zero-extend.
    if (isAccumulator(A) && isAccumulator(B))
      return F.Bits == 64 ? 1 : 2;
    Bytes -= isAccumulator(A) || isAccumulator(B);
  }
  return Bytes + Rex;
}

} // namespace superopt
