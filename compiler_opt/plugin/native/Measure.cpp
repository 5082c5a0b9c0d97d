#include "Measure.h"
#include "Fingerprint.h"
#include "Keys.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace compiler_opt {
namespace {

enum class Linkage : uint64_t { Own, Shared, Imported };
struct FunctionRecord {
  uint64_t Key, Fingerprint;
  Linkage Kind;
};
struct Reference {
  uint64_t User, Used;
};

void logReferences(const Function &F, uint64_t Key, Log &Output) {
  SmallPtrSet<const Function *, 8> Seen;
  for (const User *U : F.users())
    if (const auto *I = dyn_cast<Instruction>(U))
      if (Seen.insert(I->getFunction()).second)
        Output.table<Reference>("references")
            .push_back({functionKey(*I->getFunction()), Key});
}

/// Drops F's body and leaves calls to it compiling as before.
void dropBody(Function &F) {
  bool MustStayDefined = any_of(F.users(), [](const User *U) {
    return isa<GlobalAlias, GlobalIFunc, BlockAddress>(U);
  });
  GlobalValue::LinkageTypes Before = F.getLinkage();
  bool WasLocal = F.hasLocalLinkage();
  F.deleteBody();
  if (MustStayDefined) {
    F.setLinkage(Before);
    IRBuilder<>(BasicBlock::Create(F.getContext(), "", &F)).CreateUnreachable();
    return;
  }
  F.setComdat(nullptr);
  if (WasLocal)
    F.setVisibility(GlobalValue::HiddenVisibility);
}

} // namespace

void prepareToMeasure(Module &M, const Request &R, Log &Output) {
  std::vector<uint64_t> KnownFingerprints = R.array<uint64_t>("known");
  Fingerprinter FingerprintOf;
  std::vector<Function *> Known;
  std::vector<GlobalValue *> ToMeasure;
  for (Function &F : M) {
    uint64_t Key = functionKey(F);
    // A body that was only on loan: calling it costs an import.
    bool Imported = F.isDeclarationForLinker();
    if (Imported && (F.use_empty() || !Output.Borrowed.contains(Key)))
      continue;
    uint64_t Fingerprint = mix(Key, FingerprintOf(F));
    Output.table<FunctionRecord>("functions")
        .push_back({Key, Fingerprint,
                    Imported      ? Linkage::Imported
                    : isShared(F) ? Linkage::Shared
                                  : Linkage::Own});
    Output.addWord("symbols", GlobalValue::dropLLVMManglingEscape(F.getName()));
    if (Imported || F.isDiscardableIfUnused())
      logReferences(F, Key, Output);
    if (Imported)
      continue;
    if (binary_search(KnownFingerprints, Fingerprint))
      Known.push_back(&F);
    else
      ToMeasure.push_back(&F);
  }
  if (Known.empty())
    return;
  // With their callers' bodies gone, these would be deleted as unused.
  appendToCompilerUsed(M, ToMeasure);
  for (Function *F : Known)
    dropBody(*F);
}

} // namespace compiler_opt
