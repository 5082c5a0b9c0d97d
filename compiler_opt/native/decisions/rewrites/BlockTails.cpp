// Lets blocks that end with the same operations share them, with phis for the
// operands that differ. LLVM shares only what needs one phi at most, or what
// has happened to get the same registers.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr size_t MaxTailLength = 24, MaxTailBlocks = 48;

/// What each of the blocks has in one position.
using Column = SmallVector<Value *, 4>;

/// Whether a variable would be compiled as a constant is, with no call to a
/// library. A direct call stays direct.
bool mayDiffer(const Instruction &I, unsigned Operand) {
  if (const auto *Call = dyn_cast<CallBase>(&I)) {
    if (Operand >= Call->arg_size() || isa<IntrinsicInst>(I))
      return false;
  } else if (isa<BinaryOperator>(I) && !I.isBitwiseLogicOp() &&
             I.getOpcode() != Instruction::Add &&
             I.getOpcode() != Instruction::Sub) {
    return Operand == 0 && I.isShift();
  }
  return canReplaceOperandWithVariable(&I, Operand);
}

bool areAlike(const Instruction &A, const Instruction &B) {
  const auto *Call = dyn_cast<CallBase>(&A);
  return A.isSameOperationAs(&B) &&
         (!Call ||
          Call->getFunctionType() == cast<CallBase>(B).getFunctionType());
}

bool mayShare(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  return !isa<PHINode, AllocaInst>(I) && !I.isEHPad() &&
         !I.getType()->isTokenTy() &&
         !(Call && (Call->cannotMerge() || Call->isConvergent())) &&
         all_of(I.uses(), [&](const Use &Each) {
           const auto *User = cast<Instruction>(Each.getUser());
           const auto *Phi = dyn_cast<PHINode>(User);
           return (Phi ? Phi->getIncomingBlock(Each) : User->getParent()) ==
                  I.getParent();
         });
}

/// The ends of some blocks, which grow an instruction at a time.
class Tails {
public:
  explicit Tails(ArrayRef<BasicBlock *> Blocks) : Blocks(Blocks) {
    for (BasicBlock *Next : successors(Blocks[0]))
      for (PHINode &Phi : Next->phis())
        need(brought(Phi));
  }

  /// Returns false, and is then as it was, if the next instructions differ.
  bool grow() {
    Column Row;
    for (auto [Index, Block] : enumerate(Blocks)) {
      Instruction *I =
          Rows.empty() ? Block->getTerminator()
                       : cast<Instruction>(Rows.back()[Index])->getPrevNode();
      if (!I || !mayShare(*I) ||
          (Index && !areAlike(*I, *cast<Instruction>(Row[0]))))
        return false;
      Row.push_back(I);
    }
    // Each result must be wanted wherever the others are.
    for (const Column &Each : Phis)
      for (auto [Wanted, Made] : zip_equal(Each, Row))
        if (Wanted == Made && Each != Row)
          return false;
    unsigned NumOperands = cast<Instruction>(Row[0])->getNumOperands();
    for (unsigned Operand = 0; Operand < NumOperands; ++Operand)
      if (Column Given = operands(Row, Operand);
          !all_equal(Given) &&
          (isa<BasicBlock>(Given[0]) || !all_of(Row, [&](Value *I) {
             return mayDiffer(*cast<Instruction>(I), Operand);
           })))
        return false;
    erase(Phis, Row);
    for (unsigned Operand = 0; Operand < NumOperands; ++Operand)
      need(operands(Row, Operand));
    Rows.push_back(std::move(Row));
    return true;
  }

  /// Roughly, the instructions that each block would save.
  double worth() const {
    double Worth = -0.8 * Phis.size();
    for (const Column &Row : Rows) {
      auto *I = cast<Instruction>(Row[0]);
      if (auto *Call = dyn_cast<CallBase>(I))
        Worth += I->isLifetimeStartOrEnd() ? 0 : 1 + Call->arg_size();
      else
        Worth += isa<GetElementPtrInst>(I) ? 0.1 : 1;
    }
    return Worth;
  }

  void describe(RewriteSite &S) const {
    S.members = Blocks.size();
    S.phis = Phis.size();
    for (const Column &Each : Phis) {
      S.constants += all_of(Each, IsaPred<ConstantData>);
      S.globals += all_of(Each, IsaPred<GlobalValue, ConstantExpr>);
      S.phi_uses += any_of(Each, IsaPred<GetElementPtrInst, AllocaInst>);
    }
    for (const Column &Row : Rows) {
      auto *I = cast<Instruction>(Row[0]);
      S.removed += !I->isLifetimeStartOrEnd() && !isa<GetElementPtrInst>(I);
      S.accesses += isa<LoadInst, StoreInst>(I);
      if (auto *Call = dyn_cast<CallBase>(I); Call && !isa<IntrinsicInst>(I)) {
        ++S.calls;
        S.arguments += Call->arg_size();
        for (unsigned Operand = 0; Operand < Call->arg_size(); ++Operand)
          S.fixed_uses += is_contained(Phis, operands(Row, Operand));
      }
    }
    for (Value *First : Rows.back())
      S.blocks += !cast<Instruction>(First)->getPrevNode();
  }

  /// The first block's instructions become the shared ones.
  void share() const {
    auto *Start = cast<Instruction>(Rows.back()[0]);
    BasicBlock *Shared = Blocks[0]->splitBasicBlock(Start);
    IRBuilder<> Builder(Shared, Shared->begin());
    SmallVector<PHINode *, 4> Made;
    for (const Column &Each : Phis) {
      Made.push_back(Builder.CreatePHI(Each[0]->getType(), Each.size()));
      for (auto [V, Block] : zip_equal(Each, Blocks))
        Made.back()->addIncoming(V, Block);
    }
    auto ValueOf = [&](const Column &Each) -> Value * {
      auto Found = find(Phis, Each);
      return Found == Phis.end() ? Each[0] : Made[Found - Phis.begin()];
    };
    for (BasicBlock *Next : successors(Shared))
      for (PHINode &Phi : Next->phis()) {
        Column Each = {Phi.getIncomingValueForBlock(Shared)};
        for (BasicBlock *Block : drop_begin(Blocks))
          Each.push_back(Phi.removeIncomingValue(Block));
        Phi.setIncomingValueForBlock(Shared, ValueOf(Each));
      }
    for (const Column &Row : Rows) {
      auto *Kept = cast<Instruction>(Row[0]);
      for (Use &Operand : Kept->operands())
        Operand.set(ValueOf(operands(Row, Operand.getOperandNo())));
      for (Value *Each : drop_begin(Row)) {
        auto *Gone = cast<Instruction>(Each);
        Kept->andIRFlags(Gone);
        combineMetadataForCSE(Kept, Gone, /*DoesKMove=*/true);
        Kept->applyMergedLocation(Kept->getDebugLoc(), Gone->getDebugLoc());
        Gone->dropDbgRecords();
        Gone->eraseFromParent();
      }
      // They would say the first block's values for the others' too.
      Kept->dropDbgRecords();
    }
    for (BasicBlock *Block : drop_begin(Blocks))
      BranchInst::Create(Shared, Block);
  }

  SmallVector<BasicBlock *, 4> Blocks;
  /// From the terminators backwards.
  std::vector<Column> Rows;

private:
  static Column operands(const Column &Row, unsigned Operand) {
    return map_to_vector<4>(
        Row, [&](Value *I) { return cast<User>(I)->getOperand(Operand); });
  }

  Column brought(const PHINode &Phi) const {
    return map_to_vector<4>(Blocks, [&](BasicBlock *Block) {
      return Phi.getIncomingValueForBlock(Block);
    });
  }

  void need(Column Each) {
    if (!all_equal(Each) && !is_contained(Phis, Each))
      Phis.push_back(std::move(Each));
  }

  std::vector<Column> Phis;
};

/// Returns the length that is worth most, of those that share more than a jump
/// or a return.
std::optional<Tails> bestTails(ArrayRef<BasicBlock *> Blocks) {
  std::optional<Tails> Best;
  bool HasSubstance = false;
  for (Tails Ends(Blocks); Ends.Rows.size() < MaxTailLength && Ends.grow();) {
    auto *I = cast<Instruction>(Ends.Rows.back()[0]);
    HasSubstance |=
        isa<InvokeInst>(I) || !(I->isTerminator() || I->isLifetimeStartOrEnd());
    if (HasSubstance && (!Best || Ends.worth() > Best->worth()))
      Best = Ends;
  }
  return Best;
}

} // namespace

void listSharedTails(IRCode &Code, Instruction &Terminator) {
  BasicBlock *Block = Terminator.getParent();
  unsigned NumSuccessors = Terminator.getNumSuccessors();
  // A branch that serves two places in a loop is foreseen less often.
  if (!isa<BranchInst, InvokeInst, ReturnInst, UnreachableInst>(Terminator) ||
      (NumSuccessors == 2 &&
       (Terminator.getSuccessor(0) == Terminator.getSuccessor(1) ||
        Code.loopOf(Block))) ||
      is_contained(successors(Block), Block))
    return;
  ArrayRef<BasicBlock *> Siblings =
      Code.blocksBefore(NumSuccessors ? Terminator.getSuccessor(0) : nullptr);
  size_t Own = find(Siblings, Block) - Siblings.begin();
  SmallVector<Tails, 4> Pairs;
  bool IsFirst = true;
  Siblings = Siblings.drop_front(Own - std::min(Own, MaxTailBlocks));
  bool IsPast = false;
  for (BasicBlock *Other : Siblings.take_front(2 * MaxTailBlocks)) {
    IsPast |= Other == Block;
    if (Other == Block || (!IsPast && !IsFirst) ||
        !equal(successors(Other), successors(Block)) ||
        is_contained(successors(Other), Other) ||
        Code.loopOf(Other) != Code.loopOf(Block))
      continue;
    if (std::optional<Tails> Pair = bestTails({Block, Other})) {
      IsFirst &= IsPast;
      if (IsPast)
        Pairs.push_back(std::move(*Pair));
    }
  }
  if (Pairs.empty())
    return;
  auto Add = [&](const Tails &Ends, int Variant) {
    RewriteSite &S = Code.add(Rewrite::merge_tails, Ends.Rows.back()[1],
                              Ends.Rows[Ends.Rows.size() > 1][0]);
    S.variant = Variant;
    S.others = Pairs.size() + 1 - Ends.Blocks.size();
    S.folded = IsFirst;
    Ends.describe(S);
    S.Apply = [Ends] { Ends.share(); };
  };
  // With the blocks that it is most like; and, from the first, with all.
  double Most = max_element(Pairs, [](const Tails &A, const Tails &B) {
                  return A.worth() < B.worth();
                })->worth();
  SmallVector<BasicBlock *, 8> Closest = {Block}, All = {Block};
  for (const Tails &Pair : Pairs) {
    All.push_back(Pair.Blocks[1]);
    if (Pair.worth() == Most)
      Closest.push_back(Pair.Blocks[1]);
  }
  if (std::optional<Tails> Ends = bestTails(Closest))
    Add(*Ends, 0);
  if (IsFirst && All != Closest)
    if (std::optional<Tails> Ends = bestTails(All))
      Add(*Ends, 1);
}

} // namespace compiler_opt
#endif
