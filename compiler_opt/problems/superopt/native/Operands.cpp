// Draws operands: sources that are defined, destinations that tend to matter.

#include "Transforms.h"

namespace superopt {

int64_t Proposer::drawConstant(const Instruction &I, const Parameter &For) {
  if (For.ByteImmediate && Rng.percent(30))
    return Rng.below(I.F->isVector() && Rng.percent(50) ? 256 : I.F->Bits);
  bool IsCount = For.ByteImmediate && !I.F->isVector();
  uint64_t Mask = IsCount ? I.F->Bits - 1 : ~uint64_t(0);
  if (I.Constant && Rng.percent(30)) {
    uint64_t Old = I.Constant, Bit = uint64_t(1) << Rng.below(I.F->Bits);
    uint64_t Near[] = {Old + 1, Old - 1, -Old,      ~Old,
                       Old * 2, Old / 2, Old ^ Bit, Old ^ Bit};
    return Near[Rng.below(8)] & Mask;
  }
  return From.Constants[Rng.below(From.NumConstants)] & Mask;
}

bool Proposer::drawRegister(uint8_t &Number, uint8_t Kind, const Parameter &For,
                            int At) {
  auto Within = [&](Locations Set) -> uint32_t {
    if (Kind == Register)
      return uint32_t(Set) & From.Registers & 0xffff;
    uint32_t Found = 0;
    for (int X = 0; X < 16; ++X)
      Found |= uint32_t(Set >> (FirstXmm + 2 * X) & 1) << X;
    return Found & From.Registers >> 16;
  };
  uint32_t Choices = Within(~Locations(0));
  if (uint32_t Defined = Within(Flow.DefinedBefore[At]); For.Read && Defined)
    Choices = Defined;
  if (For.Written && Rng.percent(60))
    if (uint32_t Live = Choices & Within(Flow.LiveAfter[At]))
      Choices = Live;
  if (Choices)
    Number = Rng.among(Choices);
  return Choices;
}

/// Only slots that hold something, or that something needs, are worth trying.
bool Proposer::drawSlot(uint8_t &Number, const Parameter &For, int At) {
  Locations Useful = For.Read ? Flow.DefinedBefore[At] : Flow.LiveAfter[At];
  for (int Tries = 0; Tries < 4; ++Tries) {
    Number = Rng.below(Arch.NumSlots);
    if (Arch.Slots[Number].Bits == For.Bits && (Arch.cellsOf(Number) & Useful))
      return true;
  }
  return false;
}

bool Proposer::drawAddress(Instruction &I, int N, int At) {
  const Parameter &For = I.F->Parameters[N];
  Operand &O = I.Operands[N] = {Address, NoRegister, NoRegister, 1};
  bool Indexed = Rng.percent(60);
  if ((!Indexed || Rng.percent(90)) &&
      !drawRegister(O.Number, Register, For, At))
    return false;
  if (Indexed) {
    O.Scale = Rng.percent(40) ? 1 : 1 << Rng.below(4);
    if (!drawRegister(O.Index, Register, For, At))
      return false;
  }
  I.Constant = Indexed && Rng.percent(70) ? 0 : drawConstant(I, For);
  return true;
}

bool Proposer::drawOperand(Instruction &I, int N, int At) {
  const Parameter &For = I.F->Parameters[N];
  Operand &O = I.Operands[N];
  if (For.Kinds == Address)
    return drawAddress(I, N, At);
  if (For.Kinds == Label)
    return false;
  if (For.Kinds & Immediate)
    if (For.Kinds == Immediate || Rng.percent(For.ByteImmediate ? 80 : 30)) {
      O = {Immediate, 0, 0, 0};
      I.Constant = drawConstant(I, For);
      return true;
    }
  if (For.Fixed != NoRegister) {
    O = {For.Kinds == HighByte ? HighByte : Register, For.Fixed, 0, 0};
    return true;
  }
  O = {StackSlot, 0, 0, 0};
  if ((For.Kinds & StackSlot) && (Flow.Reads >> FirstCell) && Rng.percent(15) &&
      drawSlot(O.Number, For, At))
    return true;
  O.Kind = For.Kinds & (Register | Xmm);
  if (!O.Kind || !drawRegister(O.Number, O.Kind, For, At))
    return false;
  if ((For.Kinds & HighByte) && O.Number < 4 && Rng.percent(10))
    O.Kind = HighByte;
  return true;
}

} // namespace superopt
