// The 56 counts of Autophase (Haj-Ali et al., 2020), as CompilerGym names and
// orders them.

#ifndef COMPILER_OPT_PASS_ORDER_AUTOPHASE_H
#define COMPILER_OPT_PASS_ORDER_AUTOPHASE_H

#include "llvm/IR/Module.h"
#include <array>
#include <cstdint>

namespace compiler_opt {

/// In the order of AUTOPHASE in features.py.
using Counts = std::array<int64_t, 56>;

Counts countAutophase(const llvm::Module &M);

} // namespace compiler_opt

#endif
