#include "Likeness.h"
#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/IR/DataLayout.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Local.h"
#include <set>

using namespace llvm;

namespace compiler_opt {
namespace {

/// A function is compared with this many sets of its shape, the latest first.
constexpr size_t MaxSetsCompared = 32;

using Places = std::set<AlikeFunctions::Place>;

/// A function's instructions, with a number for each of its own values.
struct NumberedBody {
  explicit NumberedBody(Function &F) : F(&F) {
    for (Argument &Parameter : F.args())
      Numbers.try_emplace(&Parameter, Numbers.size() + 1);
    for (BasicBlock &Block : F) {
      Numbers.try_emplace(&Block, Numbers.size() + 1);
      for (Instruction &I : Block) {
        Numbers.try_emplace(&I, Numbers.size() + 1);
        Instructions.push_back(&I);
      }
    }
  }
  Function *F;
  std::vector<Instruction *> Instructions;
  DenseMap<const Value *, unsigned> Numbers;
};

size_t shapeOf(const Function &F) {
  hash_code Shape = hash_value(F.getFunctionType());
  for (const Instruction &I : instructions(F))
    Shape = hash_combine(Shape, I.getOpcode(), I.getType(), I.getNumOperands());
  return Shape;
}

bool isCalleeOf(const Instruction &I, unsigned Operand) {
  return isa<CallBase>(I) &&
         cast<CallBase>(I).isCallee(&I.getOperandUse(Operand));
}

/// A product, a quotient or a shift would be slower by a variable, and may call
/// a library.
bool mayVary(const Instruction &I, unsigned Operand) {
  const Value *Given = I.getOperand(Operand);
  Type *Own = Given->getType();
  if (!isa<Constant>(Given) || isa<IntrinsicInst>(I))
    return false;
  if (isCalleeOf(I, Operand))
    return isa<CallInst>(I) && isa<Function>(Given);
  bool FitsRegister =
      (Own->isPointerTy() && !Own->getPointerAddressSpace()) ||
      (Own->isIntegerTy() &&
       Own->getIntegerBitWidth() <= I.getDataLayout().getPointerSizeInBits());
  bool IsCheap = isa<CallBase, LoadInst, StoreInst, ICmpInst, SelectInst,
                     PHINode, ReturnInst, GetElementPtrInst>(I) ||
                 I.isBitwiseLogicOp() || I.getOpcode() == Instruction::Add ||
                 I.getOpcode() == Instruction::Sub;
  return FitsRegister && IsCheap && canReplaceOperandWithVariable(&I, Operand);
}

/// What is not among an instruction's operands.
bool hasSameDetails(const Instruction &Left, const Instruction &Right) {
  if (!Left.isSameOperationAs(&Right,
                              Instruction::CompareUsingIntersectedAttrs))
    return false;
  if (const auto *Call = dyn_cast<CallBase>(&Left))
    return !Call->cannotMerge() && !cast<CallBase>(Right).cannotMerge() &&
           Call->getFunctionType() == cast<CallBase>(Right).getFunctionType();
  if (const auto *Pad = dyn_cast<LandingPadInst>(&Left))
    return Pad->isCleanup() == cast<LandingPadInst>(Right).isCleanup();
  const auto *Switch = dyn_cast<SwitchInst>(&Left);
  return !Switch || equal(Switch->cases(), cast<SwitchInst>(Right).cases(),
                          [](const auto &A, const auto &B) {
                            return A.getCaseValue() == B.getCaseValue();
                          });
}

bool hasSameEntry(const Function &Left, const Function &Right) {
  auto Personality = [](const Function &F) {
    return F.hasPersonalityFn() ? F.getPersonalityFn() : nullptr;
  };
  return Left.getFunctionType() == Right.getFunctionType() &&
         Left.getCallingConv() == Right.getCallingConv() &&
         Left.getAlign() == Right.getAlign() &&
         Personality(Left) == Personality(Right) &&
         Left.getAttributes().getFnAttrs() ==
             Right.getAttributes().getFnAttrs() &&
         Left.getAttributes().intersectWith(Left.getContext(),
                                            Right.getAttributes());
}

/// Adds where they differ, and returns whether that is all.
bool compareBodies(const NumberedBody &Left, const NumberedBody &Right,
                   Places &Differing) {
  if (Left.Instructions.size() != Right.Instructions.size() ||
      !hasSameEntry(*Left.F, *Right.F))
    return false;
  auto Correspond = [&](const Value *A, const Value *B) {
    unsigned Number = Left.Numbers.lookup(A);
    return Number ? Number == Right.Numbers.lookup(B) : A == B;
  };
  for (auto [Index, A, B] : enumerate(Left.Instructions, Right.Instructions)) {
    if (!hasSameDetails(*A, *B) ||
        (isa<PHINode>(A) && !equal(cast<PHINode>(A)->blocks(),
                                   cast<PHINode>(B)->blocks(), Correspond)))
      return false;
    for (unsigned Operand : seq(A->getNumOperands())) {
      if (Correspond(A->getOperand(Operand), B->getOperand(Operand)))
        continue;
      if (!mayVary(*A, Operand) || !mayVary(*B, Operand))
        return false;
      Differing.insert({Index, Operand});
    }
  }
  return true;
}

struct GrowingSet {
  SmallVector<const NumberedBody *, 4> Bodies;
  Places Differing;

  AlikeFunctions inColumns() const {
    AlikeFunctions Set;
    for (const NumberedBody *Body : Bodies)
      Set.Members.push_back(Body->F);
    for (auto [Index, Operand] : Differing) {
      AlikeFunctions::Column Own;
      for (const NumberedBody *Body : Bodies)
        Own.push_back(
            cast<Constant>(Body->Instructions[Index]->getOperand(Operand)));
      auto &Columns = isCalleeOf(*Bodies[0]->Instructions[Index], Operand)
                          ? Set.Callees
                          : Set.Constants;
      auto Known =
          find_if(Columns, [&](const auto &Each) { return Each.first == Own; });
      if (Known == Columns.end())
        Known = Columns.insert(Known, {Own, {}});
      Known->second.push_back({Index, Operand});
    }
    return Set;
  }

  bool admit(const NumberedBody &Body, size_t MaxParameters) {
    // Past these, sorting into columns would take long.
    constexpr size_t MaxMembers = 64, MaxPlaces = 64;
    GrowingSet Larger = *this;
    Larger.Bodies.push_back(&Body);
    if (Bodies.size() == MaxMembers ||
        !compareBodies(*Bodies[0], Body, Larger.Differing) ||
        Larger.Differing.size() > MaxPlaces ||
        Larger.inColumns().parameters() > MaxParameters)
      return false;
    *this = std::move(Larger);
    return true;
  }
};

} // namespace

std::vector<AlikeFunctions> findAlike(ArrayRef<Function *> Functions,
                                      size_t MaxParameters) {
  MapVector<size_t, SmallVector<Function *, 2>> ByShape;
  for (Function *F : Functions)
    ByShape[shapeOf(*F) >> 1].push_back(F);
  std::vector<AlikeFunctions> Found;
  for (auto &[Shape, Same] : ByShape) {
    if (Same.size() < 2)
      continue;
    std::vector<NumberedBody> Bodies;
    for (Function *F : Same)
      Bodies.emplace_back(*F);
    std::vector<GrowingSet> Sets;
    for (const NumberedBody &Body : Bodies)
      if (none_of(
              reverse(MutableArrayRef(Sets).take_back(MaxSetsCompared)),
              [&](GrowingSet &Set) { return Set.admit(Body, MaxParameters); }))
        Sets.push_back({{&Body}, {}});
    for (const GrowingSet &Set : Sets)
      if (Set.Bodies.size() > 1)
        Found.push_back(Set.inColumns());
  }
  return Found;
}

void keepCommonPromises(Function &Into, const Function &Other) {
  LLVMContext &Context = Into.getContext();
  // The new function's own parameters come last, and have no attributes.
  Into.setAttributes(
      *Into.getAttributes().intersectWith(Context, Other.getAttributes()));
  Into.removeFnAttr(Attribute::NoRecurse);
  for (auto [Own, Theirs] :
       zip_equal(instructions(Into), instructions(Other))) {
    Own.andIRFlags(&Theirs);
    if (auto *Call = dyn_cast<CallBase>(&Own))
      Call->setAttributes(*Call->getAttributes().intersectWith(
          Context, cast<CallBase>(Theirs).getAttributes()));
    SmallVector<std::pair<unsigned, MDNode *>> Notes;
    Own.getAllMetadataOtherThanDebugLoc(Notes);
    for (auto [Kind, Note] : Notes)
      if (Note != Theirs.getMetadata(Kind) && Kind != LLVMContext::MD_prof &&
          Kind != LLVMContext::MD_DIAssignID)
        Own.setMetadata(Kind, nullptr);
  }
}

} // namespace compiler_opt
#endif
