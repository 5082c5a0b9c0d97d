#include "InliningDependence.h"
#include "BuildContext.h"
#include "Ordinary.h"
#include "Placement.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace compiler_opt {
namespace {

using ConstantSet = SetVector<const Constant *>;

void addCallers(const Function &F, ConstantSet &Found) {
  for (const User *U : F.users())
    if (const auto *Call = dyn_cast<CallBase>(U))
      Found.insert(Call->getCaller());
}

/// A function that is emitted in any case cannot count on its callers.
ConstantSet findSuppliersOfConstants(const Module &M) {
  ConstantSet Found;
  TargetLibraryInfoImpl Library{Triple(M.getTargetTriple())};
  // By a link, each compile has folded what it can.
  bool MayLackRuntime = stage() == Stage::Compile && isFreestanding(M);
  for (const Function &F : M) {
    LibFunc Which;
    bool IsInLibrary =
        F.isDeclarationForLinker() && Library.getLibFunc(F, Which);
    if (needsConstants(F) || (MayLackRuntime && mayCallRuntime(F)) ||
        (!IsInLibrary && mayLackDefinition(F)))
      Found.insert(&F);
    else if (F.isDeclaration() && !IsInLibrary && mayBeLinkAssertion(F))
      addCallers(F, Found);
  }
  for (size_t I = 0; I < Found.size(); ++I)
    if (const auto *F = cast<Function>(Found[I]); F->isDiscardableIfUnused())
      addCallers(*F, Found);
  return Found;
}

/// A function's address, in a constant table too, may become a direct call.
void addInlinable(const User &From, ConstantSet &Found) {
  for (const Value *Operand : From.operand_values()) {
    const auto *F = dyn_cast<Function>(Operand);
    const auto *Variable = dyn_cast<GlobalVariable>(Operand);
    if (F ? !F->isDeclaration() && !F->hasFnAttribute(Attribute::NoInline)
        : Variable ? Variable->isConstant()
                   : isa<ConstantExpr, ConstantAggregate, GlobalAlias>(Operand))
      Found.insert(cast<Constant>(Operand));
  }
}

} // namespace

StringSet<> findDependentOnInlining(const Module &M) {
  ConstantSet Found = findSuppliersOfConstants(M);
  for (const Function &F : M)
    if (!F.isDeclaration() &&
        (isPlaced(F) || !hasOrdinaryEntry(F) || !hasOrdinaryBody(F)))
      Found.insert(&F);
  // It runs while the loader is still relocating.
  for (const GlobalIFunc &Indirect : M.ifuncs())
    Found.insert(Indirect.getResolver());
  StringSet<> Names;
  for (size_t Next = 0; Next < Found.size(); ++Next) {
    const auto *F = dyn_cast<Function>(Found[Next]);
    if (!F) {
      addInlinable(*Found[Next], Found);
      continue;
    }
    Names.insert(F->getName());
    for (const Instruction &I : instructions(*F))
      addInlinable(I, Found);
  }
  return Names;
}

} // namespace compiler_opt
