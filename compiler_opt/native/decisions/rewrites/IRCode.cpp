#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "Keys.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// A loop around so large a switch is likely an interpreter's. A shared tail
// there would cost each step a jump, and may unsettle all of its registers.
constexpr unsigned DispatchCases = 24;

Flow::Op &describeInstruction(const Instruction &I, Flow::Op &Op) {
  const auto *Call = dyn_cast<CallBase>(&I);
  const auto *Intrinsic = dyn_cast<IntrinsicInst>(&I);
  Op.Token = xxh3_64bits(
      Intrinsic ? Intrinsic::getBaseName(Intrinsic->getIntrinsicID())
                : I.getOpcodeName());
  if (const auto *Comparison = dyn_cast<CmpInst>(&I))
    Op.Token = mix(Op.Token, Comparison->getPredicate());
  Type *T = isa<StoreInst, CmpInst, SwitchInst>(I) ? I.getOperand(0)->getType()
                                                   : I.getType();
  if (T->isSized())
    Op.Bits =
        I.getModule()->getDataLayout().getTypeSizeInBits(T).getKnownMinValue();
  Op.IsCall = Call && !Intrinsic;
  Op.IsFixed = Op.IsCall || isa<ReturnInst>(I);
  Op.IsPhi = isa<PHINode>(I);
  Op.Loads = isa<LoadInst>(I);
  Op.Stores = isa<StoreInst>(I);
  for (const Value *Operand : Call ? Call->args() : I.operands()) {
    Op.NamesGlobal |= isa<GlobalValue, ConstantExpr>(Operand);
    Op.NamesSlot |= isa<AllocaInst>(Operand);
    if (const auto *Number = dyn_cast<ConstantInt>(Operand))
      Op.Immediate = Number->getValue().trySExtValue().value_or(INT64_MAX);
  }
  return Op;
}

} // namespace

Value *baseOf(Instruction &Access, int64_t &Offset) {
  const DataLayout &Layout = Access.getModule()->getDataLayout();
  Value *Address = getLoadStorePointerOperand(&Access);
  while (auto *Step = dyn_cast<GEPOperator>(Address)) {
    APInt Distance(Layout.getIndexTypeSizeInBits(Step->getType()), 0);
    if (auto *I = dyn_cast<Instruction>(Step);
        (I && I->getParent() != Access.getParent()) ||
        !Step->accumulateConstantOffset(Layout, Distance) ||
        !Distance.isSignedIntN(24))
      break;
    Offset += Distance.getSExtValue();
    Address = Step->getPointerOperand();
  }
  return Address;
}

IRCode::Facts::Facts(Function &F) : Dominators(F), Loops(Dominators) {
  for (BasicBlock &Block : F) {
    if (!Dominators.isReachableFromEntry(&Block))
      continue;
    ByFirstSuccessor[succ_empty(&Block) ? nullptr : *succ_begin(&Block)]
        .push_back(&Block);
    if (succ_size(&Block) >= DispatchCases && Loops.getLoopFor(&Block))
      DispatchLoops.insert(Loops.getLoopFor(&Block));
    for (Instruction &I : Block)
      if (int64_t Offset = 0; isa<LoadInst, StoreInst>(I)) {
        Value *Base = baseOf(I, Offset);
        TypeSize Bytes = F.getParent()->getDataLayout().getTypeStoreSize(
            getLoadStoreType(&I));
        ByBase[Base].push_back({&I, Offset, int64_t(Bytes.getKnownMinValue())});
      }
  }
}

IRCode::IRCode(Function &F) : F(F), Target(F.getParent()->getTargetTriple()) {}

Flow IRCode::describe() {
  Flow Code;
  Numbered.clear();
  Numbers.clear();
  Identities.clear();
  DenseMap<const BasicBlock *, unsigned> Blocks;
  auto Number = [&](Value &V) -> Flow::Op & {
    Numbers[&V] = Code.Ops.size();
    Numbered.push_back(&V);
    Identities.push_back(FirstNumbers.insert({&V, ++NumSeen}).first->second);
    return Code.addOp();
  };
  for (BasicBlock &Block : F) {
    Blocks[&Block] = Code.Blocks.size();
    Code.startBlock(facts().Loops.getLoopDepth(&Block));
    if (Block.isEntryBlock())
      for (Argument &Parameter : F.args())
        Number(Parameter).IsFixed = true;
    for (Instruction &I : Block)
      if (!I.isLifetimeStartOrEnd() && !isa<AllocaInst>(I))
        describeInstruction(I, Number(I));
    Numbered.emplace_back();
    Identities.emplace_back();
    Code.endBlock();
  }
  for (BasicBlock &Block : F)
    for (BasicBlock *Next : successors(&Block))
      Code.addEdge(Blocks[&Block], Blocks[Next]);
  for (auto [Index, V] : enumerate(Numbered))
    if (auto *I = dyn_cast_or_null<Instruction>(V))
      for (Use &Operand : I->operands())
        if (auto Def = Numbers.find(Operand); Def != Numbers.end()) {
          auto *Phi = dyn_cast<PHINode>(I);
          unsigned Place =
              Phi ? Code.Blocks[Blocks[Phi->getIncomingBlock(Operand)]].Last
                  : Index;
          Code.addUse(Def->second, {unsigned(Index), Place});
        }
  Code.analyse();
  return Code;
}

unsigned IRCode::numberOf(const Value *V, unsigned Otherwise) const {
  auto Entry = Numbers.find(V);
  return Entry == Numbers.end() ? Otherwise : Entry->second;
}

RewriteSite &IRCode::add(Rewrite Kind, const Value *Target, const Value *V) {
  return Listing->emplace_back(
      RewriteSite{Kind, Listed, numberOf(Target, Listed), numberOf(V, Listed)});
}

void IRCode::listSites(unsigned Anchor, std::vector<RewriteSite> &Sites) {
  auto *I = dyn_cast_or_null<Instruction>(Numbered[Anchor]);
  if (!I || !dominators().isReachableFromEntry(I->getParent()))
    return;
  Listing = &Sites;
  Listed = Anchor;
  if (auto *Branch = dyn_cast<BranchInst>(I); Branch && Branch->isConditional())
    listBranchSites(*this, *Branch);
  else if (auto *Switch = dyn_cast<SwitchInst>(I))
    listSwitchSites(*this, *Switch);
  else if (auto *Call = dyn_cast<CallInst>(I))
    listOrdinaryCalls(*this, *Call);
  else if (isa<LoadInst, StoreInst>(I))
    listNewBases(*this, *I);
  if (I->isTerminator() &&
      !facts().DispatchLoops.contains(loopOf(I->getParent()))) {
    listCopiesOfBlock(*this, *I);
    listSharedTails(*this, *I);
  }
}

} // namespace compiler_opt
#endif
