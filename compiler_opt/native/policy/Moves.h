// A function's choices, and the moves that change them.

#ifndef COMPILER_OPT_MOVES_H
#define COMPILER_OPT_MOVES_H

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

/// By the kind of rule: words, with commas between.
using Choices = llvm::StringMap<std::string>;

uint64_t hashOf(const Choices &Own);
llvm::SmallVector<llvm::StringRef, 8> wordsOf(llvm::StringRef Choice);

/// A choice to try on one function.
struct Move {
  enum Edit {
    /// Puts the word in, or takes it out.
    Toggle,
    Append,
    /// Starts the list afresh with the word.
    Restart,
    /// Appends the word with a new seed, so it can be tried again and again.
    Reseed,
    /// Takes any one word out.
    Drop,
  };
  enum Trait : unsigned {
    /// With none of these four, it is for every target but WebAssembly.
    X86 = 1,
    AArch64 = 2,
    Arm = 4,
    RISCV = 8,
    /// It costs time, so only a search that may be slower tries it.
    Slower = 16,
    /// It can grow a frame without bound.
    NeedsTrial = 32,
    /// It has been run on WebAssembly too, and is offered there.
    AlsoWasm = 64,
  };

  llvm::StringRef Kind, Word;
  Edit How;
  /// The bytes that it may save in a kilobyte of code, if no network says.
  float Prior;
  unsigned Traits = 0;

  /// Returns what networks and logs call it, such as "skip +machine-cse".
  std::string action() const;
  bool isFor(const llvm::Triple &Target) const;
  /// Whether `Own` has what the move would put in.
  bool isMade(const Choices &Own) const;
  /// Returns false if that changes nothing.
  bool apply(Choices &Own, uint64_t Random) const;
};

} // namespace compiler_opt

#endif
