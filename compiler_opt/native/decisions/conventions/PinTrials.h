// A pin changes its function and every caller. A trial reverses it in just one
// of those, which is no code to run, but shows that one's part of the saving.

#ifndef COMPILER_OPT_PINTRIALS_H
#define COMPILER_OPT_PINTRIALS_H

#include "Rewriting.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

/// No rule has this kind.
inline constexpr char PinKind[] = "pin";

struct PinTrial {
  std::string Choice;
  Sample Reversed;
};

/// Returns each function's, if M's arguments have been pinned.
llvm::MapVector<llvm::Function *, std::vector<PinTrial>>
listPinTrials(llvm::Module &M, const llvm::TargetMachine &TM);

void applyPinTrial(llvm::Function &Copy, llvm::StringRef Choice);

} // namespace compiler_opt

#endif
