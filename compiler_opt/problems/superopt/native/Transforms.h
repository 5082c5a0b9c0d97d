// The random changes that a search proposes.

#ifndef SUPEROPT_TRANSFORMS_H
#define SUPEROPT_TRANSFORMS_H

#include "Program.h"

namespace superopt {

/// In the order of proposals.TRANSFORMS.
enum Transform {
  AddNops,
  Delete,
  ReplaceInstruction,
  ReplaceOpcode,
  ReplaceOperand,
  Rotate,
  LocalSwap,
  GlobalSwap,
  Weighted,
  NumTransforms
};

/// SplitMix64, whose whole state is one word.
struct Random {
  uint64_t State = 0;

  uint64_t next() {
    uint64_t Z = State += 0x9e3779b97f4a7c15;
    Z = (Z ^ Z >> 30) * 0xbf58476d1ce4e5b9;
    Z = (Z ^ Z >> 27) * 0x94d049bb133111eb;
    return Z ^ Z >> 31;
  }
  int below(int Limit) { return (next() >> 32) * Limit >> 32; }
  bool percent(int Chance) { return below(100) < Chance; }
  /// Returns the position of one of Set's bits; Set is not empty.
  int among(uint64_t Set) {
    for (int Skip = below(__builtin_popcountll(Set)); Skip; --Skip)
      Set &= Set - 1;
    return __builtin_ctzll(Set);
  }
};

/// Shared. What proposals are drawn from; an entry counts as often as it
/// appears.
struct Pools {
  const uint16_t *Forms;
  const int64_t *Constants;
  /// What Weighted stands for.
  const uint8_t *Mixture;
  int32_t NumForms, NumConstants, NumMixture;
  /// A bit for each register, then for each xmm register.
  uint32_t Registers;
  int32_t MaxLength, NopForm;
};

/// Makes one proposal, by changing a copy of the current program.
class Proposer {
public:
  /// Flow describes P as it is now.
  Proposer(const Architecture &Arch, const Pools &From, Random &Rng, Program &P,
           const Dataflow &Flow)
      : Arch(Arch), From(From), Rng(Rng), P(P), Flow(Flow) {}

  /// False if the draw made no valid instruction; P is then of no use.
  bool apply(int T);
  /// Returns a bit for each transform that could change P.
  unsigned possible() const;

private:
  bool addNop();
  bool remove();
  bool replaceInstruction();
  bool replaceOpcode();
  bool respell(Instruction &I);
  bool replaceOperand();
  bool rotate();
  bool swap(bool WithinBlock);

  int64_t drawConstant(const Instruction &I, const Parameter &For);
  bool drawRegister(uint8_t &Number, uint8_t Kind, const Parameter &For,
                    int At);
  bool drawSlot(uint8_t &Number, const Parameter &For, int At);
  bool drawAddress(Instruction &I, int N, int At);
  bool drawOperand(Instruction &I, int N, int At);

  void erase(int At);
  void blankDeadCode(int Except);
  bool coalesce(int At);
  bool renameUses(int Start, Operand Old, Operand New);
  bool renameDefinition(int End, Operand Old, Operand New);
  bool exchangeNames(int Start, Operand A, Operand B);

  const Architecture &Arch;
  const Pools &From;
  Random &Rng;
  Program &P;
  const Dataflow &Flow;
};

} // namespace superopt

#endif
