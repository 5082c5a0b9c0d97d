// A plugin has no access to the targets' headers, so it finds their opcodes,
// registers and passes by name. Each gives 0 if there is none, and takes a
// scan.

#ifndef COMPILER_OPT_MACHINENAMES_H
#define COMPILER_OPT_MACHINENAMES_H

#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/PassInfo.h"

namespace compiler_opt {

inline unsigned opcodeNamed(const llvm::TargetInstrInfo &TII,
                            llvm::StringRef Name) {
  for (unsigned Opcode : llvm::seq(TII.getNumOpcodes()))
    if (TII.getName(Opcode) == Name)
      return Opcode;
  return 0;
}

inline llvm::MCRegister registerNamed(const llvm::TargetRegisterInfo &TRI,
                                      llvm::StringRef Name) {
  for (unsigned Register : llvm::seq(TRI.getNumRegs()))
    if (TRI.getName(Register) == Name)
      return Register;
  return 0;
}

inline llvm::AnalysisID passNamed(llvm::StringRef Name) {
  const llvm::PassInfo *Info = llvm::Pass::lookupPassInfo(Name);
  return Info ? Info->getTypeInfo() : nullptr;
}

} // namespace compiler_opt

#endif
