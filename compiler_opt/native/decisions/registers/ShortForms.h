// Which registers give an instruction a shorter encoding, or make it vanish.

#ifndef COMPILER_OPT_SHORTFORMS_H
#define COMPILER_OPT_SHORTFORMS_H

#include "llvm/CodeGen/MachineInstr.h"

namespace compiler_opt {

/// An instruction is `Bytes` shorter if its registers are as this says.
struct ShortForm {
  int Bytes;
  /// The bit N is set if they may have the encoding N.
  uint32_t Encodings;
  /// How many of those after the first will do; the first must equal one.
  unsigned Ties;
  llvm::SmallVector<llvm::Register, 3> Registers;
};

/// These only guide a choice, and need not be exact.
llvm::SmallVector<ShortForm, 2> shortFormsOf(const llvm::MachineInstr &MI);

} // namespace compiler_opt

#endif
