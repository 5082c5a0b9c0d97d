// Which code and data have a place of their own, such as a flash driver in RAM.
// They must stay there, and gain no reference to anywhere else.

#ifndef COMPILER_OPT_PLACEMENT_H
#define COMPILER_OPT_PLACEMENT_H

#include "llvm/IR/Module.h"

namespace compiler_opt {

/// Whether M may be for no process of an operating system.
bool isFreestanding(const llvm::Module &M);

/// Is called as a pipeline starts on M. If a rule would have to vouch for M, a
/// request to list it is told of its file and its symbols.
void notePlacement(const llvm::Module &M);

/// Whether a section attribute, or the script of the link that is running,
/// places a function or a variable.
bool isPlaced(const llvm::GlobalObject &Object);

/// Whether a script that cannot be seen from here may place some of the
/// module, by the name of its file, a function or a variable.
///
/// A process of an operating system has all of its sections mapped, so only
/// freestanding code is in doubt. A `placement` rule vouches for a file.
bool isPlacementUnknown();

/// Whether F is only on loan from a file that no rule may have vouched for.
bool isImportOfUnknownPlace(const llvm::Function &F);

/// Keeps later passes from merging, splitting or moving the placed variables
/// and those that placed code uses, and from outlining that code.
void pinPlaced(llvm::Module &M);

} // namespace compiler_opt

#endif
