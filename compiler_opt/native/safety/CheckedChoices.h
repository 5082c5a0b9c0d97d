// Applies choices to code that a linker script may place anywhere.

#ifndef COMPILER_OPT_CHECKEDCHOICES_H
#define COMPILER_OPT_CHECKEDCHOICES_H

#include "Moves.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

using ChoicesByFunction = llvm::MapVector<llvm::Function *, Choices>;

/// M must be as LLVM alone optimised it. Generates its code with and without
/// the choices, and keeps them for the functions that then name no section or
/// symbol that they did not before, if the object is smaller.
void applyCheckedChoices(llvm::Module &M, llvm::TargetMachine &TM,
                         ChoicesByFunction Wanted);

} // namespace compiler_opt

#endif
