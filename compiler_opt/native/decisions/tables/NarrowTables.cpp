// A table of `int` often holds only small numbers. Where all of its readers can
// be seen, this stores it in the narrowest type that holds them all.

#include "Pipeline.h"
#include "Server.h"
#include "TablePacking.h"
#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// At most what a load that extends takes beyond one that does not.
constexpr int64_t ExtendingBytes = 4;

class TableNarrower {
public:
  explicit TableNarrower(TableFamily Family) : Family(std::move(Family)) {}

  /// Returns whether each load reads one whole entry, and bytes are saved.
  bool plan() {
    if (Family.Loads.empty())
      return false;
    Type *Wide = Family.Loads.front()->getType();
    if (!(Wide->isIntegerTy(16) || Wide->isIntegerTy(32) ||
          Wide->isIntegerTy(64)) ||
        any_of(Family.Loads,
               [&](const LoadInst *Load) { return Load->getType() != Wide; }))
      return false;
    WideBytes = Wide->getIntegerBitWidth() / 8;
    if (!movesByWholeEntries(Family, WideBytes))
      return false;
    unsigned Unsigned = 8, Signed = 8;
    int64_t Count = 0;
    for (GlobalVariable *Table : Family.Tables) {
      const DataLayout &Layout = Table->getDataLayout();
      int64_t Size = Layout.getTypeAllocSize(Table->getValueType());
      if (Size % WideBytes)
        return false;
      for (int64_t Offset = 0; Offset < Size; Offset += WideBytes, ++Count) {
        auto *Entry = dyn_cast_or_null<ConstantInt>(ConstantFoldLoadFromConst(
            Table->getInitializer(), Wide, APInt(64, Offset), Layout));
        if (!Entry)
          return false;
        Unsigned = std::max(Unsigned, Entry->getValue().getActiveBits());
        Signed = std::max(Signed, Entry->getValue().getSignificantBits());
        Entries[Table].push_back(Entry->getValue());
      }
    }
    IsSigned = PowerOf2Ceil(Signed) < PowerOf2Ceil(Unsigned);
    NarrowBytes = PowerOf2Ceil(std::min(Signed, Unsigned)) / 8;
    return Count * (WideBytes - NarrowBytes) >
           int64_t(Family.Loads.size()) * ExtendingBytes;
  }

  void rewrite() {
    auto *Narrow =
        IntegerType::get(Family.Loads.front()->getContext(), 8 * NarrowBytes);
    for (LoadInst *Load : Family.Loads) {
      IRBuilder<> Builder(Load);
      Load->replaceAllUsesWith(Builder.CreateIntCast(
          Builder.CreateAlignedLoad(Narrow, Load->getPointerOperand(),
                                    Align(NarrowBytes)),
          Load->getType(), IsSigned));
      Load->eraseFromParent();
    }
    replaceTables(Family, WideBytes / NarrowBytes, [&](GlobalVariable &Table) {
      std::vector<Constant *> Numbers;
      for (const APInt &Entry : Entries[&Table])
        Numbers.push_back(
            ConstantInt::get(Narrow, Entry.trunc(8 * NarrowBytes)));
      Constant *Content =
          ConstantArray::get(ArrayType::get(Narrow, Numbers.size()), Numbers);
      auto *New = new GlobalVariable(*Table.getParent(), Content->getType(),
                                     /*isConstant=*/true, Table.getLinkage(),
                                     Content, "", &Table);
      New->setAlignment(Align(NarrowBytes));
      return New;
    });
  }

private:
  TableFamily Family;
  DenseMap<GlobalVariable *, std::vector<APInt>> Entries;
  int64_t WideBytes = 0, NarrowBytes = 0;
  bool IsSigned = false;
};

Kind NarrowTables([](Kind &K) {
  K.FinishModule = [](Module &M, TargetMachine &, PassRunner &) {
    if (!request()->hasOption("narrow-tables"))
      return;
    std::vector<TableNarrower> Planned;
    DenseSet<Value *> Seen;
    for (GlobalVariable &Table : M.globals())
      if (std::optional<TableFamily> Family = findFamily(Table, Seen))
        if (TableNarrower Narrower(std::move(*Family)); Narrower.plan())
          Planned.push_back(std::move(Narrower));
    for (TableNarrower &Narrower : Planned)
      Narrower.rewrite();
  };
});

} // namespace
} // namespace compiler_opt
