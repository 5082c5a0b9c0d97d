// Generates code for a copy of a whole module, outliner and all.

#ifndef COMPILER_OPT_MODULETRIAL_H
#define COMPILER_OPT_MODULETRIAL_H

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include <set>

namespace compiler_opt {

/// Stands for every function that the outliner makes, among references.
inline constexpr char OutlinedCode[] = "OUTLINED_FUNCTION_";

struct TrialFunction {
  /// The other sections and the undefined symbols that it names.
  std::set<std::string> References;
  uint64_t CodeHash = 0;
};

struct TrialObject {
  uint64_t StoredBytes = 0;
  llvm::StringMap<TrialFunction> Functions;
};

/// `Edit` may change the copy first. M and its context are left as they are,
/// and nothing is printed. Returns nothing if that gives no ELF object.
std::optional<TrialObject>
compileCopy(const llvm::Module &M, llvm::TargetMachine &TM,
            llvm::function_ref<void(llvm::Module &)> Edit);

} // namespace compiler_opt

#endif
