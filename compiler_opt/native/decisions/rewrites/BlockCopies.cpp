// Gives a predecessor its own copy of a short block. The copy needs no phis,
// and its branch may then be known.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "llvm/Analysis/InstructionSimplify.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr size_t MaxCopied = 6, MaxCopiesListed = 6;

bool mayCopy(const Instruction &I) {
  if (const auto *Call = dyn_cast<CallInst>(&I))
    return !Call->cannotDuplicate() && !Call->isConvergent() &&
           !I.getType()->isTokenTy() &&
           (!isa<IntrinsicInst>(I) || I.isLifetimeStartOrEnd());
  return I.isTerminator() ? isa<BranchInst, ReturnInst>(I)
                          : !I.isEHPad() && !isa<AllocaInst>(I);
}

void copyFor(BasicBlock &Block, BasicBlock &From) {
  ValueToValueMapTy Map;
  BasicBlock *Copy = CloneBasicBlock(&Block, Map, "", Block.getParent());
  Copy->moveAfter(&From);
  remapInstructionsInBlocks({Copy}, Map);
  for (auto [Old, New] : zip_equal(Block.phis(), Copy->phis())) {
    while (New.getNumIncomingValues())
      New.removeIncomingValue(0u, /*DeletePHIIfEmpty=*/false);
    New.addIncoming(Old.removeIncomingValue(&From), &From);
  }
  From.getTerminator()->replaceSuccessorWith(&Block, Copy);
  // The updater below gives these the copy's values.
  for (BasicBlock *Next : successors(Copy))
    for (PHINode &Phi : Next->phis())
      Phi.addIncoming(Phi.getIncomingValueForBlock(&Block), Copy);
  for (Instruction *I : to_vector(make_pointer_range(Block))) {
    SmallVector<Use *, 8> Outside;
    for (Use &Each : I->uses())
      if (auto *User = cast<Instruction>(Each.getUser());
          isa<PHINode>(User) || User->getParent() != &Block)
        Outside.push_back(&Each);
    if (Outside.empty())
      continue;
    SSAUpdater Updater;
    Updater.Initialize(I->getType(), "");
    Updater.AddAvailableValue(&Block, I);
    Updater.AddAvailableValue(Copy, Map[I]);
    for (Use *Each : Outside)
      Updater.RewriteUse(*Each);
    Updater.UpdateDebugValues(I);
  }
  for (BasicBlock *Each : {Copy, &Block}) {
    SimplifyInstructionsInBlock(Each);
    ConstantFoldTerminator(Each, /*DeleteDeadConditions=*/true);
  }
  Function &F = *Block.getParent();
  WeakVH Both[] = {Copy, &Block};
  EliminateUnreachableBlocks(F);
  for (Value *Each : Both)
    if (Each)
      MergeBlockIntoPredecessor(cast<BasicBlock>(Each));
}

void describeCopy(BasicBlock &Block, BasicBlock &From, RewriteSite &S) {
  DenseMap<Value *, Value *> Brought;
  SimplifyQuery Query(Block.getModule()->getDataLayout());
  for (Instruction &I : Block) {
    if (auto *Phi = dyn_cast<PHINode>(&I)) {
      Value *V = Brought[Phi] = Phi->getIncomingValueForBlock(&From);
      ++S.phis;
      S.constants += isa<ConstantData>(V);
      S.globals += isa<Constant>(V) && !isa<ConstantData>(V);
      S.phi_uses += Phi->isUsedOutsideOfBlock(&Block);
      continue;
    }
    SmallVector<Value *, 4> Operands;
    for (Value *Operand : I.operands())
      Operands.push_back(Brought.lookup(Operand) ?: Operand);
    if (auto *Branch = dyn_cast<BranchInst>(&I))
      S.removed = Branch->isConditional() && isa<Constant>(Operands.front());
    else if (isa<CmpInst, BinaryOperator, CastInst, SelectInst>(I) &&
             (Brought[&I] =
                  simplifyInstructionWithOperands(&I, Operands, Query)))
      ++S.folded;
    else if (!I.isLifetimeStartOrEnd())
      ++S.added;
    if (auto *Call = dyn_cast<CallInst>(&I); Call && !isa<IntrinsicInst>(I)) {
      ++S.calls;
      S.arguments += Call->arg_size();
    }
    S.accesses += isa<LoadInst, StoreInst>(I);
    S.fixed_uses += I.isUsedOutsideOfBlock(&Block);
  }
}

} // namespace

void listCopiesOfBlock(IRCode &Code, Instruction &Terminator) {
  BasicBlock &Block = *Terminator.getParent();
  if (!Block.hasNPredecessorsOrMore(2) ||
      !hasNItemsOrLess(Block.getFirstNonPHIIt(), Block.end(), MaxCopied) ||
      is_contained(successors(&Block), &Block) || !all_of(Block, mayCopy))
    return;
  // The order of a block's predecessors is that of a use list.
  SmallVector<BasicBlock *, 8> Before;
  if (auto *Phi = dyn_cast<PHINode>(&Block.front()))
    append_range(Before, Phi->blocks());
  else
    append_range(Before, Code.blocksBefore(&Block));
  for (auto [Index, From] :
       enumerate(ArrayRef(Before).take_front(MaxCopiesListed))) {
    if (!isa<BranchInst, SwitchInst>(From->getTerminator()) ||
        count(successors(From), &Block) != 1)
      continue;
    Value *Brought = &Block.front();
    if (auto *Phi = dyn_cast<PHINode>(Brought))
      Brought = isa<Constant>(Phi->getIncomingValue(Index))
                    ? Phi
                    : Phi->getIncomingValue(Index);
    RewriteSite &S =
        Code.add(Rewrite::duplicate, From->getTerminator(), Brought);
    S.variant = Index;
    const Loop *Around = Code.loopOf(&Block);
    S.blocks = Around && Around->getHeader() == &Block;
    describeCopy(Block, *From, S);
    S.Apply = [&Block, From = From] { copyFor(Block, *From); };
  }
}

} // namespace compiler_opt
#endif
