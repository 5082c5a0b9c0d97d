// Moves the copies of a sequence into a function of their own.

#ifndef COMPILER_OPT_ROUTINES_H
#define COMPILER_OPT_ROUTINES_H

#include "CodeSteps.h"
#include "Patterns.h"

namespace compiler_opt {

/// How LLVM names its own, and so how the reports and checks know them.
inline constexpr llvm::StringRef RoutinePrefix = "OUTLINED_FUNCTION_";

/// `Number` goes into the routine's name. Returns null if it would be out of
/// reach.
llvm::Function *writeRoutine(const Occurrence &Copy, unsigned Number,
                             llvm::MachineModuleInfo &MMI,
                             const CallForms &Forms, NearJumps &Near);

void replaceByCall(const Occurrence &Copy, llvm::Function &Routine,
                   const CallForms &Forms);

/// A routine that makes no call is never on the stack when an exception is
/// thrown, so it needs no entry in the unwind tables. LLVM gives one to each of
/// its own, which is often larger than what the routine saves.
void dropUnwindEntries(const HeldCode &Code);

} // namespace compiler_opt

#endif
