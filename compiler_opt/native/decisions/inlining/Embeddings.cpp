#include "Embeddings.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include <mutex>
#include <sys/mman.h>
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Analysis/IR2Vec.h"
#endif

using namespace llvm;

namespace compiler_opt {

void loadVocabulary(StringRef Json, Module &M, ModuleAnalysisManager &MAM) {
  if (Json.empty())
    return;
#if LLVM_VERSION_MAJOR >= 22
  // LLVM reads a vocabulary only from a path. This file is in memory.
  static std::once_flag Once;
  std::call_once(Once, [&] {
    int File = memfd_create("ir2vec", MFD_CLOEXEC);
    cl::Option *Path = cl::getRegisteredOptions().lookup("ir2vec-vocab-path");
    if (File < 0 || !Path)
      report_fatal_error("compiler-opt: cannot give LLVM the IR2Vec vocabulary",
                         /*gen_crash_diag=*/false);
    raw_fd_ostream(File, /*shouldClose=*/false) << Json;
    Path->addOccurrence(0, Path->ArgStr,
                        "/proc/self/fd/" + std::to_string(File));
  });
  MAM.getResult<IR2VecVocabAnalysis>(M);
#endif
}

std::vector<std::string> featureNames(ArrayRef<TensorSpec> Tensors) {
  std::vector<std::string> Names;
  for (const TensorSpec &Each : Tensors)
    for (size_t I = 0; I < Each.getElementCount(); ++I)
      Names.push_back(Each.isElementType<float>()
                          ? Each.name() + "_" + std::to_string(I)
                          : Each.name());
  return Names;
}

std::vector<int64_t> featureValues(ArrayRef<TensorSpec> Tensors,
                                   const MLModelRunner &Buffers) {
  constexpr float Steps = 64;
  std::vector<int64_t> Values;
  for (auto [Index, Each] : enumerate(Tensors))
    for (size_t I = 0; I < Each.getElementCount(); ++I)
      Values.push_back(Each.isElementType<float>()
                           ? int64_t(Buffers.getTensor<float>(Index)[I] * Steps)
                           : Buffers.getTensor<int64_t>(Index)[I]);
  return Values;
}

} // namespace compiler_opt
