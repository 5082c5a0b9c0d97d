// Generates code for some of a module's functions, in order to measure them.

#ifndef COMPILER_OPT_CODEGENERATION_H
#define COMPILER_OPT_CODEGENERATION_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

/// Gives each function a section, which tells whose bytes are whose, and adds
/// the analyses that a code generator starts with.
void prepareToMeasure(llvm::TargetMachine &TM,
                      llvm::legacy::PassManagerBase &Passes);

/// Writes an object, which cannot be linked, to the standard output. Logs each
/// function's frame and tail calls, and which of the request's "watched" passes
/// changed it.
void generateCode(llvm::Module &M, llvm::ArrayRef<llvm::Function *> Functions,
                  llvm::TargetMachine &TM);

} // namespace compiler_opt

#endif
