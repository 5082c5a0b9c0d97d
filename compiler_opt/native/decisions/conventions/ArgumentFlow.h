// What a function passes to the functions that it calls, and which of those
// values it needs again afterwards.

#ifndef COMPILER_OPT_ARGUMENTFLOW_H
#define COMPILER_OPT_ARGUMENTFLOW_H

#include "llvm/IR/Function.h"
#include "llvm/IR/InstrTypes.h"

namespace compiler_opt {

struct ArgumentFlow {
  explicit ArgumentFlow(const llvm::Function &F);

  /// A parameter, or what is passed to a call. The parameters come first.
  struct Passed {
    /// Whether a call returned it, and whether it outlives one.
    bool IsResult = false, IsKept = false;
  };
  struct Call {
    const llvm::CallBase *Site;
    const llvm::Function *Callee;
    bool IsTail;
    /// Indices of `Values`. What is computed for this one call has its own.
    llvm::SmallVector<unsigned, 4> Arguments, KeptAcross;
  };
  std::vector<Passed> Values;
  std::vector<Call> Calls;
  unsigned Instructions;
};

} // namespace compiler_opt

#endif
