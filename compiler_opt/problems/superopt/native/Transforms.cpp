#include "Transforms.h"

namespace superopt {

static bool hasExplicitOperand(const Instruction &I) {
  return !I.F->isControl() && I.F->NumOperands && !I.F->Parameters[0].Implied;
}

/// Returns the last operand that the text names, which is the destination.
static int lastExplicit(const Form &F) {
  int N = F.NumOperands - 1;
  while (N >= 0 && F.Parameters[N].Implied)
    --N;
  return N;
}

unsigned Proposer::possible() const {
  unsigned Set = unsigned(P.Size < From.MaxLength) << AddNops;
  if (P.Size > 0)
    Set |= 1 << Delete | 1 << ReplaceInstruction;
  if (P.Size > 1)
    Set |= 1 << Rotate | 1 << GlobalSwap;
  for (int At = 0; At < P.Size; ++At) {
    if (hasExplicitOperand(P[At]))
      Set |= 1 << ReplaceOpcode | 1 << ReplaceOperand;
    if (P[At].F->Operation == Op::Branch)
      Set |= 1 << ReplaceOpcode;
    if (At && !P[At].F->isControl() && !P[At - 1].F->isControl())
      Set |= 1 << LocalSwap;
  }
  for (int N = 0; N < From.NumMixture; ++N)
    Set |= (Set >> From.Mixture[N] & 1) << Weighted;
  return Set;
}

bool Proposer::apply(int T) {
  if (T == Weighted)
    T = From.Mixture[Rng.below(From.NumMixture)];
  if (P.Size == 0 && T != AddNops)
    return false;
  // clang-format off
  switch (T) {
  case AddNops: return addNop();
  case Delete: return remove();
  case ReplaceInstruction: return replaceInstruction();
  case ReplaceOpcode: return replaceOpcode();
  case ReplaceOperand: return replaceOperand();
  case Rotate: return rotate();
  default: return swap(T == LocalSwap);
  }
  // clang-format on
}

bool Proposer::addNop() {
  if (P.Size >= From.MaxLength)
    return false;
  int At = Rng.below(P.Size + 1);
  for (int N = P.Size++; N > At; --N)
    P[N] = P[N - 1];
  P[At].FormIndex = From.NopForm;
  return Arch.complete(P[At]);
}

void Proposer::erase(int At) {
  for (--P.Size; At < P.Size; ++At)
    P[At] = P[At + 1];
}

bool Proposer::remove() {
  int At = Rng.below(P.Size);
  Op O = P[At].F->Operation;
  bool Copies = O == Op::Mov || O == Op::VMov || O == Op::Sext;
  if (Copies && Flow.IsLive[At] && Rng.percent(80) && !coalesce(At))
    return false;
  erase(At);
  return true;
}

bool Proposer::replaceInstruction() {
  int At = Rng.below(P.Size);
  Instruction &I = P[At];
  int OldLast = lastExplicit(*I.F);
  Operand OldDestination = OldLast < 0 ? Operand{} : I.Operands[OldLast];
  I.FormIndex = From.Forms[Rng.below(From.NumForms)];
  I.F = &Arch.Forms[I.FormIndex];
  I.Constant = 0;
  for (int N = 0; N < I.F->NumOperands; ++N)
    if (!drawOperand(I, N, At))
      return false;
  int Last = lastExplicit(*I.F);
  if (Flow.IsLive[At] && Last >= 0 && OldDestination.Kind != Immediate &&
      (I.F->Parameters[Last].Kinds & OldDestination.Kind) && Rng.percent(50))
    I.Operands[Last] = OldDestination;
  return Arch.complete(I);
}

/// Moves to another form of the same operation: another width, or the version
/// with a separate destination, such as shlx for shl or AVX for SSE.
bool Proposer::respell(Instruction &I) {
  const Instruction Old = I;
  int Tries = 0;
  do {
    if (++Tries > 40)
      return false;
    I.FormIndex = From.Forms[Rng.below(From.NumForms)];
    I.F = &Arch.Forms[I.FormIndex];
  } while (I.F == Old.F || I.F->Operation != Old.F->Operation);
  // Inputs come first, in the same order in every form.
  int OldLast = Old.F->NumOperands - 1;
  for (int N = 0; N < I.F->NumOperands; ++N) {
    bool IsInput = N < OldLast + Old.F->Parameters[OldLast].Read &&
                   !I.F->Parameters[N].Written;
    I.Operands[N] = Old.Operands[IsInput ? N : OldLast];
  }
  return Arch.complete(I);
}

/// Operands keep their place counted from the destination. Those that the new
/// opcode cannot take are drawn again.
bool Proposer::replaceOpcode() {
  int At = Rng.below(P.Size);
  Instruction &I = P[At];
  Op O = I.F->Operation;
  // A row's sixteen conditions are consecutive forms.
  if (O == Op::Branch || ((O == Op::Cmov || O == Op::Set) && Rng.percent(50))) {
    I.FormIndex += Rng.below(16) - I.F->Variant;
    return Arch.complete(I);
  }
  if (!hasExplicitOperand(I))
    return false;
  if (Rng.percent(15))
    return respell(I);
  const Instruction Old = I;
  I.FormIndex = From.Forms[Rng.below(From.NumForms)];
  I.F = &Arch.Forms[I.FormIndex];
  int Last = lastExplicit(*I.F), OldLast = lastExplicit(*Old.F);
  for (int N = 0; N < I.F->NumOperands; ++N) {
    int Was = N - Last + OldLast;
    const Parameter &For = I.F->Parameters[N];
    if (N <= Last && Was >= 0 && (For.Kinds & Old.Operands[Was].Kind))
      I.Operands[N] = Old.Operands[Was];
    else if (!drawOperand(I, N, At))
      return false;
  }
  return Arch.complete(I);
}

bool Proposer::replaceOperand() {
  int At = Rng.below(P.Size);
  Instruction &I = P[At];
  if (!hasExplicitOperand(I))
    return false;
  int Last = lastExplicit(*I.F), N = Rng.below(Last + 1);
  const Parameter &For = I.F->Parameters[N];
  const Operand Old = I.Operands[N];
  if (N < Last && Rng.percent(15)) {
    // Commute, so that the result may land in the other register.
    const Operand Other = I.Operands[N] = I.Operands[N + 1];
    I.Operands[N + 1] = Old;
    if (!Arch.complete(I))
      return false;
    if (!I.F->Parameters[N + 1].Written)
      return true;
    blankDeadCode(At);
    return Rng.percent(50) ? exchangeNames(At + 1, Other, Old)
                           : renameUses(At + 1, Other, Old);
  }
  if (!drawOperand(I, N, At) || !Arch.complete(I))
    return false;
  if (!For.Written || !Flow.IsLive[At] || Rng.percent(40))
    return true;
  const Operand New = I.Operands[N];
  blankDeadCode(At);
  if (For.Read && !renameDefinition(At, Old, New))
    return false;
  return Rng.percent(70) ? renameUses(At + 1, Old, New)
                         : exchangeNames(At + 1, Old, New);
}

bool Proposer::rotate() {
  int Source = Rng.below(P.Size), Destination = Rng.below(P.Size);
  Instruction Moved = P[Source];
  int Step = Source < Destination ? 1 : -1;
  for (int At = Source; At != Destination; At += Step)
    P[At] = P[At + Step];
  P[Destination] = Moved;
  return Source != Destination;
}

bool Proposer::swap(bool WithinBlock) {
  int A = Rng.below(P.Size), First = 0, End = P.Size;
  if (WithinBlock) {
    if (P[A].F->isControl())
      return false;
    for (First = A; First > 0 && !P[First - 1].F->isControl();)
      --First;
    for (End = A; End < P.Size && !P[End].F->isControl();)
      ++End;
  }
  int B = First + Rng.below(End - First);
  Instruction Moved = P[A];
  P[A] = P[B];
  P[B] = Moved;
  return A != B;
}

} // namespace superopt
