// Runs a program on eight test cases at once.

#ifndef SUPEROPT_MACHINE_H
#define SUPEROPT_MACHINE_H

#include "Program.h"

#define SUPEROPT_INLINE inline __attribute__((always_inline))

namespace superopt {

constexpr int NumLanes = 8;
/// One word of each test case.
typedef uint64_t Lanes __attribute__((vector_size(64), aligned(64)));
typedef int64_t SignedLanes __attribute__((vector_size(64), aligned(64)));

SUPEROPT_INLINE Lanes splat(uint64_t Value) { return Lanes{} + Value; }
/// Turns a comparison's result into 0 or 1.
template <typename Mask> SUPEROPT_INLINE Lanes bit(Mask Comparison) {
  return (Lanes)Comparison & 1;
}
SUPEROPT_INLINE SignedLanes signExtend(Lanes Value, int Bits) {
  return (SignedLanes)(Value << (64 - Bits)) >> (64 - Bits);
}
template <typename Fn> SUPEROPT_INLINE Lanes eachLane(Lanes Value, Fn Apply) {
  Lanes Result;
#pragma GCC unroll 8
  for (int L = 0; L < NumLanes; ++L)
    Result[L] = Apply(Value[L]);
  return Result;
}
SUPEROPT_INLINE Lanes popcount(Lanes Value) {
  return eachLane(Value, [](uint64_t V) { return __builtin_popcountll(V); });
}
SUPEROPT_INLINE uint64_t sum(Lanes Value) {
#if __has_builtin(__builtin_reduce_add)
  return __builtin_reduce_add(Value);
#else
  uint64_t Total = 0;
  for (int L = 0; L < NumLanes; ++L)
    Total += Value[L];
  return Total;
#endif
}

class Machine {
public:
  /// By location. A flag is 0 or 1.
  Lanes Words[MaxLocations] = {};
  /// 1 in the lanes that divided by zero or overflowed a quotient.
  Lanes Faulted;
  /// How many instructions each lane ran.
  Lanes Executed;

  explicit Machine(const Architecture &Arch) : Arch(Arch) {}
  /// Runs P's live instructions, and computes only flags that are live.
  void run(const Program &P, const Dataflow &Flow);

private:
  struct Pair {
    Lanes Half[2];
  };

  Lanes condition(int Code) const;
  Lanes readSlot(int Number, int Half) const;
  void writeSlot(int Number, int Half, Lanes Value);
  Lanes read(const Instruction &I, int N) const;
  void write(const Instruction &I, int N, Lanes Value);
  void store(int Location, Lanes Value) {
    Words[Location] = Masked ? (Active != 0 ? Value : Words[Location]) : Value;
  }
  void runScalar(const Instruction &I, bool FlagsLive);
  void runVector(const Instruction &I);

  const Architecture &Arch;
  /// 1 in the lanes that have not jumped past this instruction.
  Lanes Active;
  bool Masked;
};

} // namespace superopt

#endif
