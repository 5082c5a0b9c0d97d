// Moves a value to another register or slot along its whole lifetime. Changed
// one operand at a time, every step on the way would be a wrong program.
//
// These are guesses, like any proposal: the test cases decide.

#include "Transforms.h"

namespace superopt {

static bool samePlace(const Operand &A, const Operand &B) {
  return A.Kind == B.Kind && A.Number == B.Number;
}

static bool isPlace(const Operand &O) {
  return O.Kind & (Register | Xmm | StackSlot);
}

/// Replaces Old in O, or in its address. False if New cannot stand there.
static bool substitute(Operand &O, const Operand &Old, const Operand &New) {
  if (O.Kind == Address && Old.Kind == Register) {
    for (uint8_t *Part : {&O.Number, &O.Index})
      if (*Part == Old.Number) {
        if (New.Kind != Register)
          return false;
        *Part = New.Number;
      }
  } else if (samePlace(O, Old)) {
    O = New;
  }
  return true;
}

/// Whether I's operand N gives Place a value that owes nothing to its last one.
static bool overwrites(const Instruction &I, int N, const Operand &Place) {
  const Parameter &P = I.F->Parameters[N];
  return !P.Read && samePlace(I.Operands[N], Place);
}

void Proposer::blankDeadCode(int Except) {
  for (int At = 0; At < P.Size; ++At)
    if (!Flow.IsLive[At] && At != Except && !P[At].F->isControl()) {
      P[At].FormIndex = From.NopForm;
      Arch.complete(P[At]);
    }
}

/// From Start until Old is overwritten.
bool Proposer::renameUses(int Start, Operand Old, Operand New) {
  bool Ended = false;
  for (int At = Start; At < P.Size && !Ended; ++At) {
    Instruction &I = P[At];
    Encoded Before = I;
    for (int N = 0; N < I.F->NumOperands; ++N)
      if (overwrites(I, N, Old))
        Ended = true;
      else if (!substitute(I.Operands[N], Old, New))
        return false;
    if (std::memcmp(&Before, &I, sizeof(Before)) && !Arch.complete(I))
      return false;
  }
  return true;
}

/// Backwards from just before End, to the instruction that gave Old its value.
bool Proposer::renameDefinition(int End, Operand Old, Operand New) {
  for (int At = End - 1; At >= 0; --At) {
    Instruction &I = P[At];
    for (int N = 0; N < I.F->NumOperands; ++N)
      if (overwrites(I, N, Old)) {
        I.Operands[N] = New;
        return Arch.complete(I);
      }
    for (int N = 0; N < I.F->NumOperands; ++N)
      if (!substitute(I.Operands[N], Old, New))
        return false;
    if (!Arch.complete(I))
      return false;
  }
  return false;
}

/// Swaps two registers from Start to a random end, most often the program's.
bool Proposer::exchangeNames(int Start, Operand A, Operand B) {
  if (A.Kind != B.Kind || !isPlace(A) || samePlace(A, B))
    return false;
  const Operand Spare = {A.Kind, NoRegister - 1, 0, 0};
  int End = Rng.percent(50) ? P.Size : Start + Rng.below(P.Size - Start + 1);
  for (int At = Start; At < End; ++At) {
    Instruction &I = P[At];
    for (int N = 0; N < I.F->NumOperands; ++N) {
      substitute(I.Operands[N], A, Spare);
      substitute(I.Operands[N], B, A);
      substitute(I.Operands[N], Spare, B);
    }
    if (!Arch.complete(I))
      return false;
  }
  return true;
}

/// Prepares to delete the copy at At, by giving both its ends one name.
bool Proposer::coalesce(int At) {
  Operand Source = P[At].Operands[0], Destination = P[At].Operands[1];
  if (!isPlace(Source))
    return false;
  blankDeadCode(At);
  switch (Rng.below(4)) {
  case 0:
    return renameUses(At + 1, Destination, Source);
  case 1:
    return renameDefinition(At, Source, Destination);
  case 2:
    return renameDefinition(At, Source, Destination) &&
           renameUses(At + 1, Source, Destination);
  default:
    return exchangeNames(At + 1, Source, Destination);
  }
}

} // namespace superopt
