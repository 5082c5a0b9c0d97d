// Generates code as clang does, and measures it as llvm-size does.

#ifndef COMPILER_OPT_PASS_ORDER_BACKEND_H
#define COMPILER_OPT_PASS_ORDER_BACKEND_H

#include "llvm-c/TargetMachine.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include <cstdint>
#include <string>

namespace compiler_opt {

/// The settings of `clang -cc1` that bitcode does not record.
struct BackendSettings {
  std::string Triple, CPU, Features, ABI, RelocationModel, CodeModel;
  bool FunctionSections = false, DataSections = false;
};

struct Sizes {
  /// The .text* sections, then llvm-size's first column and its total.
  int64_t Code = 0, Text = 0, Total = 0;
};

/// The machine lasts as long as the process.
llvm::Expected<LLVMTargetMachineRef> createMachine(const BackendSettings &S);

/// Returns an object file. Code generation rewrites \p M.
llvm::Expected<std::string> emitObject(LLVMTargetMachineRef Machine,
                                       llvm::Module &M);

llvm::Expected<Sizes> measureObject(llvm::StringRef Object);

} // namespace compiler_opt

#endif
