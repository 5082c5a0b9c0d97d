// Runs pipelines as opt does, keeping analyses from one to the next.

#ifndef COMPILER_OPT_PASS_ORDER_PASSRUNNER_H
#define COMPILER_OPT_PASS_ORDER_PASSRUNNER_H

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"

namespace compiler_opt {

/// Serves one module, which must outlive it. Running "a" and then "b" equals
/// `opt -passes=a,b`.
class PassRunner {
public:
  PassRunner(llvm::TargetMachine *Machine, llvm::Module &M);

  llvm::Error run(llvm::StringRef Pipeline);

private:
  llvm::Module &M;
  llvm::PassInstrumentationCallbacks Callbacks;
  llvm::OptNoneInstrumentation OptNone{/*DebugLogging=*/false};
  llvm::PassBuilder Builder;
  // Outer managers refer to inner ones, so they must be destroyed first.
  llvm::LoopAnalysisManager Loops;
  llvm::FunctionAnalysisManager Functions;
  llvm::CGSCCAnalysisManager SCCs;
  llvm::ModuleAnalysisManager Modules;
};

} // namespace compiler_opt

#endif
