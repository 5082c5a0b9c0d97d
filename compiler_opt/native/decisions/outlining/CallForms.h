// How each target enters and leaves a shared routine.

#ifndef COMPILER_OPT_CALLFORMS_H
#define COMPILER_OPT_CALLFORMS_H

#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"

namespace compiler_opt {

inline constexpr char OutlineAttribute[] = "compiler-opt-outline";

/// Whether our outliner may take code from the function.
bool mayOutlineFrom(llvm::MachineFunction &MF);

struct CallForms {
  explicit CallForms(const llvm::MachineFunction &MF);

  /// `Opcode` is `Call` or `Jump`.
  llvm::MachineInstrBuilder branch(llvm::MachineBasicBlock &Block,
                                   llvm::MachineBasicBlock::iterator Before,
                                   unsigned Opcode,
                                   llvm::MachineOperand Target) const;
  void appendReturn(llvm::MachineBasicBlock &Block) const;
  /// Returns what a `Call` or a `Jump` goes to.
  const llvm::MachineOperand &targetOf(const llvm::MachineInstr &MI) const;
  /// Returns by how much an x86 push, pop or addition raises the stack pointer,
  /// and 0 for anything else.
  int64_t bytesPopped(const llvm::MachineInstr &MI) const;

  bool IsX86, IsThumb, IsThumb1, IsRiscv;
  unsigned Call, Jump, Return, CallBytes, ReturnBytes;
  /// x86 has no `Link`. A linker's veneer, or the jump itself, may overwrite
  /// the others.
  llvm::MCRegister Stack, Link;
  llvm::SmallVector<llvm::MCRegister, 3> Scratch;
  const llvm::TargetInstrInfo &TII;
  const llvm::TargetRegisterInfo &TRI;
};

} // namespace compiler_opt

#endif
