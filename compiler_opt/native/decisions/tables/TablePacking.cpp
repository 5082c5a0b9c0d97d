#include "TablePacking.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace compiler_opt {

/// Also forgets what was said of the tables' size and alignment.
static void packPointers(const TableFamily &Family, int64_t Factor,
                         const DenseMap<Value *, GlobalVariable *> &Encoded) {
  AttributeMask Stale;
  Stale.addAttribute(Attribute::Dereferenceable)
      .addAttribute(Attribute::DereferenceableOrNull)
      .addAttribute(Attribute::Alignment);
  for (auto &[Pointer, At] : Family.Pointers) {
    for (Use &U : Pointer->uses())
      if (auto *Call = dyn_cast<CallBase>(U.getUser()))
        Call->isCallee(&U) ? Call->removeRetAttrs(Stale)
                           : Call->removeParamAttrs(U.getOperandNo(), Stale);
    if (auto *Parameter = dyn_cast<Argument>(Pointer))
      Parameter->removeAttrs(Stale);
    else if (auto *F = dyn_cast<Function>(Pointer))
      F->removeRetAttrs(Stale);
    else if (isa<ConstantExpr>(Pointer))
      Pointer->replaceUsesWithIf(
          byteOf(*Encoded.lookup(getUnderlyingObject(Pointer, 0)),
                 At.First / Factor),
          [](Use &U) { return isa<Instruction>(U.getUser()); });
  }
  for (auto &[Pointer, At] : Family.Pointers) {
    if (auto *Element = dyn_cast<GetElementPtrInst>(Pointer)) {
      IRBuilder<> Builder(Element);
      Value *New = Element->getPointerOperand();
      for (auto [Index, Scale] :
           termsOf(cast<GEPOperator>(*Element), Element->getDataLayout()))
        New = Index
                  ? Builder.CreateGEP(
                        ArrayType::get(Builder.getInt8Ty(), Scale / Factor),
                        New, Index)
                  : Builder.CreatePtrAdd(New, Builder.getInt64(Scale / Factor));
      Element->replaceAllUsesWith(New);
      Element->eraseFromParent();
    }
  }
}

bool movesByWholeEntries(const TableFamily &Family, int64_t EntryBytes) {
  const DataLayout &Layout = Family.Tables.front()->getDataLayout();
  return all_of(make_first_range(Family.Pointers), [&](const Value *Pointer) {
    const auto *Element = dyn_cast<GEPOperator>(Pointer);
    return !Element ||
           (all_of(termsOf(*Element, Layout),
                   [&](auto Term) { return Term.second % EntryBytes == 0; }) &&
            (isa<Constant>(Element) ? Element->hasAllConstantIndices()
                                    : Element->isInBounds()));
  });
}

void replaceTables(const TableFamily &Family, int64_t Factor,
                   function_ref<GlobalVariable *(GlobalVariable &)> Encode) {
  DenseMap<Value *, GlobalVariable *> Encoded;
  for (GlobalVariable *Table : Family.Tables)
    Encoded[Table] = Encode(*Table);
  if (Factor > 1)
    packPointers(Family, Factor, Encoded);
  for (GlobalVariable *Table : Family.Tables) {
    Table->replaceAllUsesWith(Encoded[Table]);
    Encoded[Table]->takeName(Table);
    Table->eraseFromParent();
  }
}

Constant *byteOf(GlobalVariable &Table, int64_t Offset) {
  LLVMContext &Context = Table.getContext();
  return ConstantExpr::getInBoundsGetElementPtr(
      Type::getInt8Ty(Context), &Table,
      ConstantInt::getSigned(Type::getInt64Ty(Context), Offset));
}

} // namespace compiler_opt
