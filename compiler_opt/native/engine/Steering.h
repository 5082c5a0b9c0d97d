// Settles and applies what the policy does to each function, once optimisation
// is over.

#ifndef COMPILER_OPT_STEERING_H
#define COMPILER_OPT_STEERING_H

#include "Engine.h"

namespace compiler_opt {

/// Returns the functions that the policy may change, as its rules and network
/// would have them.
std::vector<Candidate> propose(llvm::Module &M, const Chooser &Source);

/// Has the engine improve on them, with the request's effort.
void improve(llvm::Module &M, llvm::TargetMachine &TM, const Chooser &Source,
             std::vector<Candidate> &Candidates);

/// Applies the late inlining, and takes out the functions that it leaves
/// unused.
void adoptInlining(llvm::Module &M, std::vector<Candidate> &Candidates,
                   PassRunner &Runner);
void adoptChoices(llvm::Module &M, llvm::TargetMachine *TM,
                  llvm::ArrayRef<Candidate> Candidates, PassRunner &Runner);

} // namespace compiler_opt

#endif
