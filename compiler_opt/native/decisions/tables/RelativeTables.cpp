// In position-independent code, each pointer in a table takes 8 bytes and a
// relocation of 24. Where all of a table's readers can be seen, this stores
// each pointer as a 32-bit distance from its own slot, with 0 for null.

#include "Pipeline.h"
#include "Placement.h"
#include "Server.h"
#include "TablePacking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include <map>

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr int64_t PointerBytes = 8, DistanceBytes = 4, RelocationBytes = 24;
/// At most what it takes to add a slot's address, and to test for null.
constexpr int64_t DecodingBytes = 8, NullTestBytes = 12;

/// The parts of an initialiser that are not zero, by their offsets.
using TableParts = std::map<int64_t, Constant *>;

void splitIntoParts(Constant *C, int64_t Offset, const DataLayout &Layout,
                    TableParts &Parts) {
  auto *Record = dyn_cast<StructType>(C->getType());
  if (C->isNullValue() || isa<UndefValue>(C))
    return;
  if (!isa<ConstantStruct, ConstantArray>(C)) {
    Parts[Offset] = C;
    return;
  }
  for (Use &Part : C->operands()) {
    unsigned Index = Part.getOperandNo();
    int64_t Inner =
        Record ? Layout.getStructLayout(Record)->getElementOffset(Index)
               : Index * Layout.getTypeAllocSize(Part->getType());
    splitIntoParts(cast<Constant>(Part), Offset + Inner, Layout, Parts);
  }
}

/// Whether the link puts what C points to at a fixed distance from a table.
bool isAtFixedDistance(const Constant *C) {
  if (!C->getType()->isPointerTy() || C->getType()->getPointerAddressSpace())
    return false;
  const Value *Base = C->stripInBoundsConstantOffsets();
  auto *Variable = dyn_cast<GlobalVariable>(Base);
  auto *Object = dyn_cast<GlobalObject>(Base);
  if (!isa<Function, GlobalVariable>(Base))
    return isa<BlockAddress>(C);
  // LLVM would take a variable that holds only an address for a slot of the
  // GOT.
  return Object->isDSOLocal() && Object->isStrongDefinitionForLinker() &&
         !Object->isThreadLocal() && !Object->isTagged() &&
         !isPlaced(*Object) &&
         !(Variable && isa<GlobalValue>(Variable->getInitializer()));
}

class TableRewriter {
public:
  TableRewriter(TableFamily Family, const DataLayout &Layout)
      : Family(std::move(Family)), Layout(Layout) {}

  /// Returns whether each load reads either slots or none, and bytes are saved.
  bool plan() {
    int64_t Gain = 0;
    for (GlobalVariable *Table : Family.Tables) {
      splitIntoParts(Table->getInitializer(), 0, Layout, Parts[Table]);
      IsPacked &= sizeOf(Table) % PointerBytes == 0;
      for (auto [Offset, Part] : Parts[Table]) {
        Gain += isAtFixedDistance(Part) ? RelocationBytes : 0;
        IsPacked &= isAtFixedDistance(Part) && Offset % PointerBytes == 0;
      }
    }
    std::map<std::pair<Offsets, int64_t>, unsigned> Known;
    for (LoadInst *Load : Family.Loads) {
      Offsets At = Family.Pointers[Load->getPointerOperand()];
      TypeSize Bytes = Layout.getTypeStoreSize(Load->getType());
      if (Bytes.isScalable())
        return false;
      auto [Entry, IsNew] = Known.try_emplace({At, Bytes});
      if (IsNew)
        Entry->second = whatIsRead(At, Bytes);
      unsigned Read = Entry->second;
      IsPacked &= bool(Read & Slot);
      if (!(Read & Slot))
        continue;
      if (Read & Other || !Load->getType()->isIntOrPtrTy())
        return false;
      Decoded.push_back({Load, Read & Null});
      Gain -= DecodingBytes + (Read & Null ? NullTestBytes : 0);
    }
    IsPacked &= movesByWholeEntries(Family, PointerBytes);
    return Gain > 0;
  }

  void rewrite() {
    for (auto [Load, MayBeNull] : Decoded)
      decode(*Load, MayBeNull);
    replaceTables(Family, IsPacked ? 2 : 1,
                  [&](GlobalVariable &Table) { return encode(Table); });
  }

private:
  enum : unsigned { Slot = 1, Null = 2, Other = 4 };

  int64_t sizeOf(const GlobalValue *Table) const {
    return Layout.getTypeAllocSize(Table->getValueType());
  }

  /// A slot that is read only in part counts as `Slot | Other`.
  unsigned whatIsRead(Offsets At, int64_t Bytes) {
    unsigned Read = 0;
    for (GlobalVariable *Table : Family.Tables) {
      const TableParts &Own = Parts[Table];
      int64_t Size = sizeOf(Table), Step = At.Stride ? At.Stride : Size + 1;
      for (int64_t Offset = At.Stride ? (At.First % Step + Step) % Step
                                      : At.First;
           Offset >= 0 && Offset + Bytes <= Size; Offset += Step) {
        unsigned Here = 0;
        for (auto [Start, Part] : make_range(
                 std::make_reverse_iterator(Own.lower_bound(Offset + Bytes)),
                 Own.rend())) {
          if (Start + int64_t(Layout.getTypeStoreSize(Part->getType())) <=
              Offset)
            break;
          bool IsSlot = isAtFixedDistance(Part);
          Here |= IsSlot ? Slot : 0;
          Here |=
              IsSlot && Start == Offset && Bytes == PointerBytes ? 0 : Other;
        }
        Read |= Here ? Here : Null;
      }
    }
    return Read;
  }

  void decode(LoadInst &Load, bool MayBeNull) {
    IRBuilder<> Builder(&Load);
    Value *Place = Load.getPointerOperand();
    Value *Distance =
        Builder.CreateSExt(Builder.CreateAlignedLoad(
                               Builder.getInt32Ty(), Place,
                               commonAlignment(Load.getAlign(), DistanceBytes)),
                           Builder.getInt64Ty());
    // In integers, or the result would seem to point into the constant table.
    Value *Address = Builder.CreateAdd(
        Builder.CreatePtrToInt(Place, Builder.getInt64Ty()), Distance);
    if (MayBeNull)
      Address = Builder.CreateSelect(Builder.CreateIsNull(Distance), Distance,
                                     Address);
    Load.replaceAllUsesWith(
        Builder.CreateBitOrPointerCast(Address, Load.getType()));
    Load.eraseFromParent();
  }

  /// Returns a copy with distances, which still count from `Table`. A debugger
  /// would misread it, so it gets no debug information.
  GlobalVariable *encode(GlobalVariable &Table) {
    LLVMContext &Context = Table.getContext();
    Type *Address = Type::getInt64Ty(Context);
    std::vector<Constant *> Fields;
    int64_t End = 0;
    auto PadTo = [&](int64_t Offset) {
      Offset /= IsPacked ? 2 : 1;
      Fields.push_back(ConstantAggregateZero::get(
          ArrayType::get(Type::getInt8Ty(Context), Offset - End)));
      End = Offset;
    };
    for (auto [Offset, Part] : Parts[&Table]) {
      PadTo(Offset);
      if (isAtFixedDistance(Part))
        Part = ConstantExpr::getTrunc(
            ConstantExpr::getSub(
                ConstantExpr::getPtrToInt(Part, Address),
                ConstantExpr::getPtrToInt(byteOf(Table, End), Address)),
            Type::getInt32Ty(Context));
      Fields.push_back(Part);
      End += Layout.getTypeAllocSize(Part->getType());
    }
    PadTo(sizeOf(&Table));
    Constant *Content = ConstantStruct::getAnon(Fields, /*Packed=*/true);
    auto *New = new GlobalVariable(*Table.getParent(), Content->getType(),
                                   /*isConstant=*/true, Table.getLinkage(),
                                   Content, "", &Table);
    New->setAlignment(IsPacked ? Align(DistanceBytes)
                               : Layout.getPreferredAlign(&Table));
    return New;
  }

  TableFamily Family;
  const DataLayout &Layout;
  DenseMap<GlobalVariable *, TableParts> Parts;
  std::vector<std::pair<LoadInst *, bool>> Decoded;
  /// Whether the tables hold nothing but slots, which then lose their padding.
  bool IsPacked = true;
};

void makeTablesRelative(Module &M, TargetMachine &TM, PassRunner &) {
  const Triple &Target = TM.getTargetTriple();
  // These keep all of a binary within 2 GB.
  bool IsNear = TM.getCodeModel() == CodeModel::Small ||
                (Target.isRISCV() && TM.getCodeModel() == CodeModel::Medium);
  // Sanitizers may put a tag in the top bits of a variable's address.
  auto HasTags = [](const Function &F) {
    return F.hasFnAttribute(Attribute::SanitizeHWAddress) ||
           F.hasFnAttribute(Attribute::SanitizeMemTag);
  };
  if (!request()->hasOption("relative-tables") || !IsNear ||
      !TM.isPositionIndependent() || !Target.isOSBinFormatELF() ||
      !(Target.isX86() || Target.isAArch64() || Target.isRISCV()) ||
      M.getDataLayout().getPointerSize() != PointerBytes || any_of(M, HasTags))
    return;
  std::vector<TableRewriter> Planned;
  DenseSet<Value *> Seen;
  for (GlobalVariable &Table : M.globals())
    if (Table.hasInitializer() && Table.getInitializer()->needsRelocation())
      if (std::optional<TableFamily> Family = findFamily(Table, Seen))
        if (TableRewriter Rewriter(std::move(*Family), M.getDataLayout());
            Rewriter.plan())
          Planned.push_back(std::move(Rewriter));
  for (TableRewriter &Rewriter : Planned)
    Rewriter.rewrite();
}

Kind RelativeTables([](Kind &K) { K.FinishModule = makeTablesRelative; });

} // namespace
} // namespace compiler_opt
