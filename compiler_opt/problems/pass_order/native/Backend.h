// Generates code as clang does, and measures it as llvm-size does.

#ifndef COMPILER_OPT_PASS_ORDER_BACKEND_H
#define COMPILER_OPT_PASS_ORDER_BACKEND_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include <cstdint>
#include <string>

namespace compiler_opt {

/// The settings of `clang -cc1` that bitcode does not record.
/// The relocation and code models are numbers of LLVM's C interface.
enum Setting {
  TripleName,
  CPU,
  Features,
  ABI,
  Relocation,
  Model,
  FunctionSections,
  DataSections,
  NumSettings
};

struct Sizes {
  /// The .text* sections, then llvm-size's first column and its total.
  int64_t Code = 0, Text = 0, Total = 0;
};

/// The machine lasts as long as the process.
llvm::TargetMachine *createMachine(const char *const *Settings);

/// Returns an object file. Code generation rewrites \p M.
std::string emitObject(llvm::TargetMachine &Machine, llvm::Module &M);

llvm::Expected<Sizes> measureObject(llvm::StringRef Object);

} // namespace compiler_opt

#endif
