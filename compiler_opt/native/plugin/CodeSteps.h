// Steps of code generation that see the machine code of many functions at once.

#ifndef COMPILER_OPT_CODESTEPS_H
#define COMPILER_OPT_CODESTEPS_H

#include "MachineNames.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

/// The code that is yet to be emitted: all of a module's, or one batch.
struct HeldCode {
  llvm::Module &M;
  llvm::MachineModuleInfo &MMI;
  /// The function that starts the next batch, if there is one.
  const llvm::Function *Later = nullptr;

  /// They are in the module's order, and include any that a step has added.
  std::vector<llvm::MachineFunction *> functions() const;
};

using CodeStep = std::function<void(const HeldCode &)>;

/// What the kinds add to one pipeline.
struct CodeSteps {
  llvm::TargetPassConfig &Config;
  /// By the pass that they follow.
  llvm::MapVector<llvm::AnalysisID, std::vector<CodeStep>> After;

  const llvm::Triple &target() const;
  /// It runs only on a module in which a function has the attribute, and not
  /// at all if `Pass` is null.
  void add(llvm::AnalysisID Pass, llvm::StringRef Attribute, CodeStep Step);
};

} // namespace compiler_opt

#endif
