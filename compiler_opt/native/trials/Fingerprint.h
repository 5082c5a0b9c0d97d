// Hashes all that code generation can see of a function.
//
// LLVM's StructuralHash will not do: it leaves out attributes, flags, metadata
// and what the function's globals hold, each of which can change its size.

#ifndef COMPILER_OPT_FINGERPRINT_H
#define COMPILER_OPT_FINGERPRINT_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/Function.h"

namespace compiler_opt {

/// The module must not change during the life of one of these.
class Fingerprinter {
public:
  uint64_t operator()(const llvm::Function &F);

private:
  uint64_t ofInstruction(const llvm::Instruction &I);
  uint64_t ofValue(const llvm::Value *V);
  uint64_t ofGlobal(const llvm::GlobalValue &G);
  uint64_t ofConstant(const llvm::Constant *C, bool IsInitializer);
  uint64_t ofMetadata(const llvm::Metadata *MD);
  uint64_t ofAttributes(llvm::AttributeList List);
  uint64_t ofType(llvm::Type *T);

  /// Hashes of what the context keeps one copy of.
  llvm::DenseMap<const void *, uint64_t> Known;
  /// Numbers this function's values and metadata in the order of first sight.
  llvm::DenseMap<const void *, uint64_t> Numbers;
};

} // namespace compiler_opt

#endif
