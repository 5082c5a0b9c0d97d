// Stable 64-bit names for functions and call sites. Tuned policies store them,
// so the way they are computed must never change.

#ifndef COMPILER_OPT_KEYS_H
#define COMPILER_OPT_KEYS_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

namespace compiler_opt {

/// Combines two keys, with SplitMix64's finaliser.
inline uint64_t mix(uint64_t A, uint64_t B) {
  uint64_t X = A * 0x9e3779b97f4a7c15 + B;
  X = (X ^ (X >> 30)) * 0xbf58476d1ce4e5b9;
  X = (X ^ (X >> 27)) * 0x94d049bb133111eb;
  return X ^ (X >> 31);
}

/// A local function is told from its namesakes by its file's name. The folder
/// is left out, so that the key survives moving the checkout.
inline uint64_t functionKey(const llvm::Function &F) {
  uint64_t Name = llvm::xxh3_64bits(F.getName());
  if (!F.hasLocalLinkage())
    return Name;
  return mix(Name, llvm::xxh3_64bits(llvm::sys::path::filename(
                       F.getParent()->getSourceFileName())));
}

} // namespace compiler_opt

#endif
