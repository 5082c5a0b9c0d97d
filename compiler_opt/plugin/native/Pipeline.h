// Where each kind of decision attaches itself to the compiler.

#ifndef COMPILER_OPT_PIPELINE_H
#define COMPILER_OPT_PIPELINE_H

#include "llvm/Passes/PassBuilder.h"

namespace compiler_opt {

/// A kind of decision defines one static object of this type.
struct RegisterKind {
  using Callback = void (*)(llvm::PassBuilder &);
  explicit RegisterKind(Callback Attach) { all().push_back(Attach); }
  static std::vector<Callback> &all() {
    static std::vector<Callback> Kinds;
    return Kinds;
  }
};

/// A module pass that is a function.
struct Step : llvm::PassInfoMixin<Step> {
  using Body =
      std::function<void(llvm::Module &, llvm::ModuleAnalysisManager &)>;
  explicit Step(Body Run) : Run(std::move(Run)) {}
  /// `Run` invalidates what it changes.
  llvm::PreservedAnalyses run(llvm::Module &M,
                              llvm::ModuleAnalysisManager &MAM) {
    Run(M, MAM);
    return llvm::PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
  Body Run;
};

} // namespace compiler_opt

#endif
