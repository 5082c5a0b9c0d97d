// Instructions and programs. The structs marked "shared" are laid out as in
// wire.py.

#ifndef SUPEROPT_PROGRAM_H
#define SUPEROPT_PROGRAM_H

#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace superopt {

constexpr int MaxLength = 512;
constexpr int MaxLabels = 64;
constexpr int MaxOperands = 4;

/// The machine's state is up to 128 locations of one 64-bit word each: the
/// registers, both halves of each xmm register, the flags, and stack cells.
enum Location {
  FirstXmm = 16,
  CF = 48,
  PF,
  ZF,
  SF,
  OF,
  FirstCell,
  MaxLocations = 128
};
using Locations = unsigned __int128;
constexpr Locations only(int L) { return Locations(1) << L; }
constexpr Locations AllFlags = Locations(31) << CF;
constexpr uint8_t Rsp = 4, NoRegister = 255;

/// Removes the lowest location from Set and returns it.
inline int takeLowest(Locations &Set) {
  int L = uint64_t(Set) ? __builtin_ctzll(uint64_t(Set))
                        : 64 + __builtin_ctzll(uint64_t(Set >> 64));
  Set &= Set - 1;
  return L;
}

constexpr uint64_t lowBits(int Bits) {
  return Bits >= 64 ? ~uint64_t(0) : (uint64_t(1) << Bits) - 1;
}

enum class Op : uint8_t {
#define OP(Name) Name,
#include "Operations.def"
};

enum class Encoding : uint8_t {
  Plain,
  Mov,
  Alu,
  Test,
  Shift,
  Imul,
  Xchg,
  Jump,
  Sse,
  Vex2,
  Vex3
};

enum Kind : uint8_t {
  Register = 1,
  HighByte = 2,
  Xmm = 4,
  Immediate = 8,
  StackSlot = 16,
  Address = 32,
  Label = 64
};

/// Shared. What may stand in one operand position.
struct Parameter {
  uint8_t Kinds, Bits, Read, Written, Fixed, Implied, ByteImmediate, Aligned;
};

/// Shared. One row of the instruction table, at one width and condition.
struct Form {
  Op Operation;
  uint8_t Variant, Bits, NumOperands;
  uint8_t FlagsRead, FlagsWritten, FlagsUndefined, Latency;
  Encoding Rule;
  uint8_t FixedBytes, Wide, ModRmOperand;
  Parameter Parameters[MaxOperands];

  bool isControl() const { return Operation < Op::Nop; }
  bool isVector() const { return Operation >= Op::VMov; }
};

/// Shared. Number names a register, slot or label, or is an address's base.
struct Operand {
  uint8_t Kind, Number, Index, Scale;
};

/// Shared. Constant is the immediate, or the address's displacement.
struct Encoded {
  int64_t Constant;
  uint64_t FormIndex;
  Operand Operands[MaxOperands];
};

/// Shared. A range of the stack, made of consecutive cells.
struct Slot {
  int32_t Offset;
  uint8_t Bits, FirstCell, NumCells, Writable;
};

/// An instruction, with what follows from it alone.
struct Instruction : Encoded {
  Locations Reads;
  Locations Writes;
  /// Those of Writes whose earlier value cannot survive.
  Locations Kills;
  const Form *F;
  uint32_t Hash;
  uint8_t FlagsUndefined, Bytes, Latency;
};

struct Program {
  int Size = 0;
  Instruction Code[MaxLength];

  Program() = default;
  Program(const Program &) = delete;
  void operator=(const Program &Other) {
    Size = Other.Size;
    for (int I = 0; I < Size; ++I)
      Code[I] = Other.Code[I];
  }
  Instruction &operator[](int I) { return Code[I]; }
  const Instruction &operator[](int I) const { return Code[I]; }
};

/// The instruction table, and the stack of one function.
struct Architecture {
  const Form *Forms;
  const Slot *Slots;
  int NumSlots;
  /// By location; 64 for all but stack cells.
  const uint8_t *LocationBits;
  int NumLocations;

  Locations cellsOf(int Number) const {
    const Slot &S = Slots[Number];
    return (only(S.NumCells) - 1) << S.FirstCell;
  }
  /// Fills in the rest of I from its Encoded part. False if x86-64 has no such
  /// instruction.
  bool complete(Instruction &I) const;
  /// Returns the length of I in bytes, or -1 if it cannot be encoded.
  int encodedBytes(const Instruction &I) const;
};

/// What one pass in each direction learns of a program.
struct Dataflow {
  /// The instructions that can affect an output, and the labels they jump to.
  int NumLive;
  uint16_t Live[MaxLength];
  bool IsLive[MaxLength];
  Locations LiveAfter[MaxLength];
  Locations DefinedBefore[MaxLength + 1];
  Locations LiveIn, Reads, Writes;
  /// Of the live instructions.
  uint64_t Hash;
  int Size, Bytes, Latency;
  bool HasJumps, MixesSseAndAvx;
  /// After a failure: the instruction that reads something undefined, or the
  /// program's size if a live flag is undefined at the end.
  int Culprit;

  /// False if P jumps backwards or depends on an undefined value.
  bool analyse(const Program &P, Locations DefinedIn, Locations LiveOut);

private:
  bool findLive(const Program &P, Locations LiveOut);
  void lengthenFarJumps(const Program &P);
};

} // namespace superopt

#endif
