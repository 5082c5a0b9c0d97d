// Reaches far fields from an address that is nearer to them, so that their
// loads and stores take the short encodings.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr size_t MaxRebased = 256;

bool isShort(const Triple &Target, int64_t Offset, int64_t Bytes) {
  if (Target.isX86())
    return isInt<8>(Offset);
  // RISC-V has no compressed access to less than a word.
  if (Target.isRISCV() && Bytes < 4)
    return isInt<12>(Offset);
  return Offset >= 0 && Offset % Bytes == 0 &&
         Offset < Bytes * (Target.isAArch64() ? 4096 : 32);
}

Instruction *displaced(Value *Base, int64_t Offset, Instruction *Before) {
  const DataLayout &Layout = Before->getModule()->getDataLayout();
  auto *Address = GetElementPtrInst::Create(
      Type::getInt8Ty(Base->getContext()), Base,
      ConstantInt::getSigned(Layout.getIndexType(Base->getType()), Offset), "",
      Before->getIterator());
  Address->setDebugLoc(Before->getDebugLoc());
  return Address;
}

/// The instruction selector would fold the new base away, but sees only a block
/// at a time.
void rebase(Value *Base, int64_t Offset, Instruction *Before,
            ArrayRef<IRCode::Access> Moved) {
  Instruction *Near = displaced(Base, Offset, Before);
  Near->getParent()->splitBasicBlock(Before);
  SmallVector<WeakTrackingVH, 8> Old;
  for (auto [I, Distance, Bytes] : Moved) {
    Use &Address = I->getOperandUse(isa<StoreInst>(I));
    Old.push_back(Address.get());
    Address.set(displaced(Near, Distance - Offset, I));
  }
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(Old);
}

/// Returns the last place before all of the accesses, if a block can be split
/// there: the entry block must keep the function's locals.
Instruction *placeBefore(IRCode &Code, ArrayRef<IRCode::Access> All) {
  Instruction *Place = All.front().I;
  for (const IRCode::Access &Each : All)
    Place = Code.dominators().findNearestCommonDominator(Place, Each.I);
  // A comparison stays with its branch, and an address with its access.
  while (Instruction *Before = Place->getPrevNode()) {
    if (!isa<CmpInst, GetElementPtrInst>(Before) ||
        !is_contained(Place->operands(), Before))
      break;
    Place = Before;
  }
  bool IsBeforeLocal =
      any_of(make_range(Place->getIterator(), Place->getParent()->end()),
             IsaPred<AllocaInst>);
  return IsBeforeLocal || Place->isEHPad() ? nullptr : Place;
}

} // namespace

void listNewBases(IRCode &Code, Instruction &Access) {
  int64_t Own = 0;
  Value *Base = baseOf(Access, Own);
  // Elsewhere, LLVM joins a module's variables and gives them one base.
  auto *Variable = dyn_cast<GlobalVariable>(Base);
  bool IsGlobal = Variable && !Variable->isThreadLocal() && Code.Target.isX86();
  if ((isa<Constant>(Base) && !IsGlobal) ||
      Base->getType()->getPointerAddressSpace())
    return;
  const IRCode::Accesses &All = Code.accessesFrom(Base);
  IRCode::Accesses Far;
  copy_if(All, std::back_inserter(Far), [&](const IRCode::Access &Each) {
    return Each.Bytes &&
           (IsGlobal || !isShort(Code.Target, Each.Offset, Each.Bytes));
  });
  auto Mine = find_if(Far, [&](auto &Each) { return Each.I == &Access; });
  if (Far.size() < 2 || Far.size() > MaxRebased || Mine == Far.end())
    return;

  // Of the accesses from this one on, in this block or in those that it leads
  // to; or, from the first, of all.
  enum Reach { InBlock, Dominated, Everywhere };
  size_t Listed = 0;
  for (Reach Variant : {InBlock, Dominated, Everywhere}) {
    IRCode::Accesses Within, Best;
    int64_t Offset = 0;
    copy_if(Far, std::back_inserter(Within), [&](const IRCode::Access &Each) {
      return Variant == Everywhere || Each.I == &Access ||
             ((Variant == Dominated ||
               Each.I->getParent() == Access.getParent()) &&
              Code.dominators().dominates(&Access, Each.I));
    });
    for (const IRCode::Access &Lowest : Within) {
      int64_t Tried = Lowest.Offset + 128 * Code.Target.isX86();
      if (!Code.Target.isX86())
        Tried &= -int64_t(4 << Code.Target.isArch64Bit());
      auto Reaches = [&](const IRCode::Access &Each) {
        return isShort(Code.Target, Each.Offset - Tried, Each.Bytes);
      };
      if (Reaches(*Mine) && size_t(count_if(Within, Reaches)) > Best.size()) {
        Best = to_vector(make_filter_range(Within, Reaches));
        Offset = Tried;
      }
    }
    // An earlier access lists what it could share in.
    bool IsCovered = any_of(make_range(Far.begin(), Mine), [&](auto &Each) {
      return isShort(Code.Target, Each.Offset - Offset, Each.Bytes) &&
             (Variant == Everywhere ||
              Each.I->getParent() == Access.getParent() ||
              (Variant == Dominated &&
               Code.dominators().dominates(Each.I, &Access)));
    });
    if (Best.size() < 2 || Best.size() == Listed || IsCovered)
      continue;
    Listed = Best.size();
    Instruction *Place = placeBefore(Code, Best);
    if (!Place || !Code.dominators().dominates(Base, Place))
      continue;
    RewriteSite &S = Code.add(Rewrite::rebase, Best.back().I, Base);
    S.variant = Variant;
    S.members = Best.size();
    S.others = All.size() - Best.size();
    S.accesses = Far.size() - Best.size();
    S.globals = IsGlobal;
    S.constants = isa<AllocaInst>(Base);
    S.span = std::abs(Offset);
    S.bytes = Mine->Bytes;
    SmallPtrSet<BasicBlock *, 8> Blocks;
    SmallSet<int64_t, 8> Fields;
    for (const IRCode::Access &Each : Best) {
      S.blocks += Blocks.insert(Each.I->getParent()).second;
      S.added += Fields.insert(Each.Offset).second;
    }
    S.Apply = [=] { rebase(Base, Offset, Place, Best); };
  }
}

} // namespace compiler_opt
#endif
