// IR2Vec's embeddings of the caller and the callee. LLVM's own advisor computes
// them once it has a vocabulary. policy/ir2vec.py says how they become
// features.

#ifndef COMPILER_OPT_EMBEDDINGS_H
#define COMPILER_OPT_EMBEDDINGS_H

#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/Analysis/TensorSpec.h"
#include "llvm/IR/PassManager.h"

namespace compiler_opt {

/// Has LLVM read the vocabulary, unless `Json` is empty.
void loadVocabulary(llvm::StringRef Json, llvm::Module &M,
                    llvm::ModuleAnalysisManager &MAM);

/// A tensor of floats gives a feature for each element, and any other gives
/// one.
std::vector<std::string> featureNames(llvm::ArrayRef<llvm::TensorSpec> Tensors);
std::vector<int64_t> featureValues(llvm::ArrayRef<llvm::TensorSpec> Tensors,
                                   const llvm::MLModelRunner &Buffers);

} // namespace compiler_opt

#endif
