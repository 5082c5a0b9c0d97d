// Copies functions out of a module, at a cost that follows their size alone.

#ifndef COMPILER_OPT_FUNCTIONCOPIER_H
#define COMPILER_OPT_FUNCTIONCOPIER_H

#include "llvm/ADT/SmallString.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

/// A copy has no debug information, and names other functions only by their
/// declarations. So its code does not depend on what is copied with it.
class FunctionCopier {
public:
  explicit FunctionCopier(const llvm::Module &Source) : Source(Source) {}

  /// Returns the bitcode of a module with these bodies, each under the
  /// `bodyName` of its index.
  llvm::SmallString<0> write(llvm::ArrayRef<const llvm::Function *> Bodies);
  static std::string bodyName(size_t Index);

  /// Returns a hash of all that a copy of F holds.
  uint64_t fingerprint(const llvm::Function &F);

  /// Returns what copies call G.
  std::string nameOf(const llvm::GlobalValue &G);

private:
  class Declarer;
  llvm::SmallString<0> write(llvm::ArrayRef<const llvm::Function *> Bodies,
                             bool WithFlags);

  const llvm::Module &Source;
  llvm::DenseMap<const llvm::Function *, uint64_t> Fingerprints;
  llvm::DenseMap<const llvm::GlobalValue *, size_t> Unnamed;
};

} // namespace compiler_opt

#endif
