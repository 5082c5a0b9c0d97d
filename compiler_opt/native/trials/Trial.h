// Generates code for variants of a module's functions, and leaves the module as
// it is. A trial's result depends on nothing but its variant.

#ifndef COMPILER_OPT_TRIAL_H
#define COMPILER_OPT_TRIAL_H

#include "CodeGeneration.h"
#include "FunctionCopier.h"
#include "Moves.h"
#include "TrialCache.h"
#include <mutex>

namespace compiler_opt {

/// A function, with its calls to `Inlined` inlined and then `Own` applied.
struct Variant {
  llvm::Function *F;
  Choices Own;
  llvm::SmallVector<llvm::Function *, 2> Inlined;
};

class TrialRunner {
public:
  /// M must not change while this lasts.
  TrialRunner(const llvm::Module &M, const llvm::TargetMachine &TM);
  ~TrialRunner();

  std::vector<MachineCode> run(llvm::ArrayRef<Variant> Variants);

  /// Variants with the same key have the same code.
  uint64_t keyOf(const Variant &V);
  /// Returns what MachineCode calls G.
  uint64_t symbolOf(const llvm::GlobalValue &G) {
    return symbolKey(Copier.nameOf(G));
  }

private:
  using Batch = llvm::ArrayRef<std::pair<const Variant *, MachineCode *>>;
  void runBatch(Batch Trials, llvm::TargetMachine &Machine);

  const llvm::TargetMachine &TM;
  /// Copying is done in the module's own context, by one thread at a time.
  std::mutex CopierLock;
  FunctionCopier Copier;
  std::unique_ptr<TrialCache> Cache;
  /// One for each thread.
  std::vector<std::unique_ptr<llvm::TargetMachine>> Machines;
};

} // namespace compiler_opt

#endif
