// Other ways to write one conditional branch or switch. None makes a branch of
// a select, since code that must take constant time may rely on that.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr size_t MaxKnownUses = 6;
// Any more comparisons would take longer than a jump table does.
constexpr size_t MaxComparisons = 10, MaxComparisonsInLoop = 5;

/// The instruction selector makes two branches of `a && b` unless the target or
/// the metadata says otherwise.
void listConditions(IRCode &Code, BranchInst &Branch) {
  using namespace PatternMatch;
  Instruction *First, *Second;
  auto *Both = dyn_cast<Instruction>(Branch.getCondition());
  if (!Both || !Both->hasOneUse() || Both->getParent() != Branch.getParent() ||
      Branch.hasMetadata(LLVMContext::MD_unpredictable) ||
      Branch.getSuccessor(0) == Branch.getSuccessor(1) ||
      !match(Both, m_LogicalOp(m_Instruction(First), m_Instruction(Second))))
    return;
  Code.add(Rewrite::join_conditions, Second, First).Apply = [&Branch] {
    Branch.setMetadata(LLVMContext::MD_unpredictable,
                       MDNode::get(Branch.getContext(), {}));
  };
  if (!Second->hasOneUse() || !isa<CmpInst>(Second))
    return;
  // The side to which the first condition alone can send it.
  unsigned Early = match(Both, m_LogicalAnd());
  Code.add(Rewrite::split_conditions, Second, First).Apply = [=, &Branch] {
    BasicBlock *Head = Branch.getParent(), *Out = Branch.getSuccessor(Early);
    BasicBlock *Rest = Head->splitBasicBlock(&Branch);
    Second->moveBefore(*Rest, Rest->begin());
    Branch.setCondition(Second);
    Both->eraseFromParent();
    for (PHINode &Phi : Out->phis())
      Phi.addIncoming(Phi.getIncomingValueForBlock(Rest), Head);
    ReplaceInstWithInst(Head->getTerminator(),
                        Early ? BranchInst::Create(Rest, Out, First)
                              : BranchInst::Create(Out, Rest, First));
    // What only the second condition needs can wait too.
    for (Value *Operand : Second->operands())
      if (auto *I = dyn_cast<Instruction>(Operand);
          isa_and_nonnull<BinaryOperator, CastInst>(I) && I->hasOneUse() &&
          I->getParent() == Head)
        I->moveBefore(*Rest, Rest->begin());
  };
}

bool takesAnyValue(const Use &Operand) {
  const auto *Call = dyn_cast<CallBase>(Operand.getUser());
  if (Call)
    return !isa<IntrinsicInst>(Call) && Call->isArgOperand(&Operand) &&
           canReplaceOperandWithVariable(Call, Operand.getOperandNo());
  return isa<PHINode, ReturnInst>(Operand.getUser()) ||
         (isa<StoreInst>(Operand.getUser()) && Operand.getOperandNo() == 0);
}

/// Where a value is known to equal a constant, its register can stand for that.
void listKnownValues(IRCode &Code, BranchInst &Branch) {
  auto *Test = dyn_cast<ICmpInst>(Branch.getCondition());
  if (!Test || !Test->isEquality() || isa<Constant>(Test->getOperand(0)) ||
      !isa<ConstantInt, ConstantPointerNull>(Test->getOperand(1)) ||
      Branch.getSuccessor(0) == Branch.getSuccessor(1))
    return;
  Value *Known = Test->getOperand(0), *Number = Test->getOperand(1);
  BasicBlock *Next =
      Branch.getSuccessor(Test->getPredicate() == ICmpInst::ICMP_NE);
  SmallVector<BasicBlock *, 4> Blocks = {Next};
  if (Next->getSinglePredecessor())
    for (BasicBlock *After : successors(Next))
      if (!is_contained(Blocks, After))
        Blocks.push_back(After);
  BasicBlockEdge Edge(Branch.getParent(), Next);
  SmallVector<Use *, 4> Uses;
  for (BasicBlock *Block : Blocks)
    for (Instruction &I : *Block)
      for (Use &Operand : I.operands())
        if (Operand == Number && takesAnyValue(Operand) &&
            Code.dominators().dominates(Edge, Operand))
          Uses.push_back(&Operand);
  for (auto [Index, Operand] :
       enumerate(ArrayRef(Uses).take_front(MaxKnownUses))) {
    auto *Phi = dyn_cast<PHINode>(Operand->getUser());
    BasicBlock *From = Phi ? Phi->getIncomingBlock(*Operand) : nullptr;
    // Edges from one block must all bring the same value.
    if (Phi && count(Phi->blocks(), From) > 1)
      continue;
    RewriteSite &S =
        Code.add(Rewrite::use_known_value, Operand->getUser(), Known);
    S.variant = Index;
    S.others = Uses.size() - 1;
    S.bytes = cast<Constant>(Number)->isNullValue()
                  ? 0
                  : cast<ConstantInt>(Number)->getValue().getSignificantBits();
    S.blocks = Phi && From == Branch.getParent();
    S.arguments = Phi ? 0 : Operand->getOperandNo();
    if (Phi) {
      S.constants = count(Phi->incoming_values(), Number);
      S.phi_uses = count(Phi->incoming_values(), Known);
      S.members = Phi->getNumIncomingValues();
      S.phis = range_size(Phi->getParent()->phis());
      S.fixed_uses = any_of(Phi->users(), IsaPred<ReturnInst>);
    }
    S.Apply = [Known, Operand = Operand] { Operand->set(Known); };
  }
}

/// Consecutive cases that go to one block.
struct CaseRange {
  ConstantInt *Low, *High;
  BasicBlock *To;
};

void compareInTurn(SwitchInst &Switch, ArrayRef<CaseRange> Ranges) {
  BasicBlock *Head = Switch.getParent(), *Default = Switch.getDefaultDest();
  SmallMapVector<PHINode *, Value *, 8> Brought;
  for (BasicBlock *Next : successors(Head))
    for (PHINode &Phi : Next->phis())
      Brought[&Phi] = Phi.removeIncomingValue(Head, /*DeletePHIIfEmpty=*/false);
  auto AddEdge = [&](BasicBlock *From, BasicBlock *To) {
    for (PHINode &Phi : To->phis())
      Phi.addIncoming(Brought[&Phi], From);
  };
  IRBuilder<> Builder(&Switch);
  for (const CaseRange &Each : Ranges) {
    BasicBlock *Here = Builder.GetInsertBlock();
    BasicBlock *Rest =
        &Each == &Ranges.back()
            ? Default
            : BasicBlock::Create(Head->getContext(), "", Head->getParent(),
                                 Here->getNextNode());
    Value *Tested = Switch.getCondition();
    Builder.CreateCondBr(
        Each.Low == Each.High
            ? Builder.CreateICmpEQ(Tested, Each.Low)
            : Builder.CreateICmpULE(
                  Builder.CreateSub(Tested, Each.Low),
                  Builder.getInt(Each.High->getValue() - Each.Low->getValue())),
        Each.To, Rest);
    AddEdge(Here, Each.To);
    AddEdge(Here, Rest);
    Builder.SetInsertPoint(Rest);
  }
  Switch.eraseFromParent();
}

} // namespace

void listBranchSites(IRCode &Code, BranchInst &Branch) {
  listConditions(Code, Branch);
  listKnownValues(Code, Branch);
}

void listSwitchSites(IRCode &Code, SwitchInst &Switch) {
  std::vector<CaseRange> Cases, Ranges;
  for (auto Case : Switch.cases())
    Cases.push_back(
        {Case.getCaseValue(), Case.getCaseValue(), Case.getCaseSuccessor()});
  sort(Cases, [](const CaseRange &A, const CaseRange &B) {
    return A.Low->getValue().slt(B.Low->getValue());
  });
  SmallPtrSet<BasicBlock *, 8> Targets;
  for (const CaseRange &Each : Cases) {
    Targets.insert(Each.To);
    if (!Ranges.empty() && Ranges.back().To == Each.To &&
        Ranges.back().High->getValue() + 1 == Each.Low->getValue())
      Ranges.back().High = Each.High;
    else
      Ranges.push_back(Each);
  }
  if (Ranges.size() < 2 ||
      Ranges.size() > (Code.loopOf(Switch.getParent()) ? MaxComparisonsInLoop
                                                       : MaxComparisons))
    return;
  RewriteSite &S =
      Code.add(Rewrite::compare_in_turn, &Switch.getDefaultDest()->front(),
               Switch.getCondition());
  S.members = Cases.size();
  S.added = Ranges.size();
  S.others = count_if(Ranges, [](auto &Each) { return Each.Low != Each.High; });
  S.blocks = Targets.size();
  S.span = (Cases.back().Low->getValue() - Cases.front().Low->getValue())
               .getLimitedValue(1 << 20);
  S.bytes = Cases.front().Low->getValue().getSignificantBits();
  S.folded = isa<UnreachableInst>(Switch.getDefaultDest()->front());
  for (BasicBlock *Next : Targets)
    S.phis += isa<PHINode>(Next->front());
  S.Apply = [Ranges, &Switch] { compareInTurn(Switch, Ranges); };
}

} // namespace compiler_opt
#endif
