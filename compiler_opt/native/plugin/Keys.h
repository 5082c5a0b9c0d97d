// Stable names and 64-bit keys for functions. Tuned policies store them, so the
// way they are computed must never change.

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

/// The key of a hashed rule. A local function is told from its namesakes by its
/// file's name. The folder is left out, so that the key survives moving the
/// checkout.
inline uint64_t functionKey(const llvm::Function &F) {
  uint64_t Name = llvm::xxh3_64bits(F.getName());
  if (!F.hasLocalLinkage())
    return Name;
  return mix(Name, llvm::xxh3_64bits(llvm::sys::path::filename(
                       F.getParent()->getSourceFileName())));
}

/// Notes the source file on M and its local functions, as a link would forget.
void tagFile(llvm::Module &M);

/// Returns what rules call M's source file: its name, unless the request knows
/// it by the end of its path, or as "NAME+SYMBOL". corpus/file_names.py says
/// when each is used.
std::string fileName(const llvm::Module &M);

/// Returns F's symbol, less the numbers that cloning and linking add to it.
std::string sourceName(const llvm::Function &F);

/// Returns what a named rule calls F: the same in its compile and in any link.
/// A function that was local in its source is "FILE:NAME".
std::string stableName(const llvm::Function &F);
uint64_t nameKey(llvm::StringRef Name);

/// Returns the key of the scheme that the request asks for.
uint64_t loggedKey(const llvm::Function &F);

} // namespace compiler_opt

#endif
