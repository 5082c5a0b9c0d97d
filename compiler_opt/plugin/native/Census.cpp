#include "Census.h"
#include "FunctionSummary.h"
#include "Keys.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace compiler_opt {
namespace {

void logReferences(const Function &F, uint64_t Key, Log &Output) {
  SmallPtrSet<const Function *, 8> Seen;
  for (const User *U : F.users())
    if (const auto *I = dyn_cast<Instruction>(U))
      if (Seen.insert(I->getFunction()).second)
        Output.References.push_back({functionKey(*I->getFunction()), Key});
}

/// Drops F's body and leaves calls to it compiling as before.
void dropBody(Function &F) {
  bool MustStayDefined = any_of(F.users(), [](const User *U) {
    return isa<GlobalAlias, GlobalIFunc, BlockAddress>(U);
  });
  GlobalValue::LinkageTypes Linkage = F.getLinkage();
  bool WasLocal = F.hasLocalLinkage();
  F.deleteBody();
  if (MustStayDefined) {
    F.setLinkage(Linkage);
    IRBuilder<>(BasicBlock::Create(F.getContext(), "", &F)).CreateUnreachable();
    return;
  }
  F.setComdat(nullptr);
  if (WasLocal)
    F.setVisibility(GlobalValue::HiddenVisibility);
}

} // namespace

void takeCensus(Module &M, const Request &R, Log &Output) {
  DenseSet<uint64_t> Callees;
  for (const Log::Decision &D : Output.Decisions)
    Callees.insert(D.Callee);

  std::vector<Function *> Known;
  std::vector<GlobalValue *> ToMeasure;
  for (Function &F : M) {
    uint64_t Key = functionKey(F);
    // A body that was only on loan: not inlining it costs an import.
    bool Imported = F.isDeclarationForLinker();
    if (Imported && (F.use_empty() || !Callees.contains(Key)))
      continue;
    uint64_t Fingerprint = mix(Key, StructuralHash(F, /*DetailedHash=*/true));
    Output.Functions.push_back({Key, Fingerprint,
                                Imported      ? Log::Kind::Imported
                                : isShared(F) ? Log::Kind::Shared
                                              : Log::Kind::Own});
    Output.FunctionNames.push_back(
        GlobalValue::dropLLVMManglingEscape(F.getName()).str());
    if (Imported || F.isDiscardableIfUnused())
      logReferences(F, Key, Output);
    if (Imported)
      continue;
    if (binary_search(R.KnownFunctions, Fingerprint))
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
