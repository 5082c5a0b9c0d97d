// Reads allocated machine code as atoms: instructions that move as one, with
// what keeps each in its place.

#ifndef COMPILER_OPT_ATOMS_H
#define COMPILER_OPT_ATOMS_H

#include "BusyCode.h"
#include "CallForms.h"
#include "NearJumps.h"
#include "llvm/ADT/StringMap.h"

namespace compiler_opt {

/// No sequence spans more atoms than this.
inline constexpr unsigned MaxSpan = 64;
/// A constant that Thumb loads from among the code.
inline constexpr unsigned LiteralBytes = 4;

struct Atom {
  enum Role : uint8_t {
    /// Stays where it is, though others may move past it.
    Fixed,
    /// May stand anywhere in a routine.
    Plain,
    /// Frees the frame, and so may stand only in a routine that is jumped to.
    Epilogue,
    /// Each of these may only end a routine.
    Call,
    Exit,
  };
  /// They differ where x86 sets a register by a push and a pop.
  llvm::MachineInstr *First, *Last;
  /// Equal atoms have equal tokens.
  unsigned Token = 0;
  Role Is = Fixed;
  Heat HowBusy = Heat::Cold;
  uint8_t Bytes = 0;
  /// If it loads a literal, how many of its function's instructions do.
  uint8_t LiteralShare = 0;
  /// How many atoms before it are in the same straight run.
  uint8_t Reach = 0;
  /// Among the registers that a call may overwrite: see `LinkBit`.
  uint8_t Reads = 0, Kills = 0, LiveAfter = 0;
  /// Whether an equal function came before, with which a linker may fold it.
  bool IsInCopy = false;
  /// The bit `MaxSpan - 1 - N` is set if it must stay before the Nth after it.
  uint64_t Precedes = 0;
};

/// The link register. The bits above it are `CallForms::Scratch`.
inline constexpr uint8_t LinkBit = 1;

/// Numbers the atoms, by what they do.
using TokenTable = llvm::StringMap<unsigned>;

class AtomReader {
public:
  explicit AtomReader(TokenTable &Tokens) : Tokens(Tokens) {}
  void read(const llvm::MachineModuleInfo &MMI, llvm::MachineFunction &MF,
            const CallForms &Forms, const HeatMap &Heats,
            const NearJumps &Near);
  std::vector<Atom> Atoms;
  /// The functions that are equal to another, which a linker may fold.
  llvm::DenseSet<const llvm::MachineFunction *> Twins;

private:
  TokenTable &Tokens;
  llvm::DenseMap<uint64_t, const llvm::MachineFunction *> Bodies;
};

/// Returns the displacement of an x86 address that is based on the stack.
llvm::MachineOperand *stackDisplacement(llvm::MachineInstr &MI,
                                        const CallForms &Forms);

/// Returns what MI loads, if that is a literal that any function could hold.
const llvm::Constant *literalOf(const llvm::MachineInstr &MI,
                                const CallForms &Forms);

/// Whether a signal handler may unwind F from any instruction.
inline bool unwindsAnywhere(const llvm::Function &F) {
  return F.getUWTableKind() == llvm::UWTableKind::Async;
}

/// Whether the outliner looks through MI, which emits nothing.
bool isTransparent(const llvm::MachineInstr &MI);

} // namespace compiler_opt

#endif
