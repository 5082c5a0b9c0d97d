#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "Keys.h"
#include "MachineValues.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetLowering.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// How far LLVM may look to see whether the flags are needed.
constexpr unsigned FlagsNeighbourhood = 64;

bool copiesFixedRegister(const MachineInstr &MI, unsigned Operand) {
  return MI.isCopy() && MI.getOperand(Operand).getReg().isPhysical();
}

void describeMachineInstr(const MachineInstr &MI, Flow::Op &Op) {
  const TargetSubtargetInfo &Target = MI.getMF()->getSubtarget();
  const TargetInstrInfo &TII = *Target.getInstrInfo();
  Op.IsFixed = copiesFixedRegister(MI, 0) || copiesFixedRegister(MI, 1);
  Op.Token = xxh3_64bits(TII.getName(MI.getOpcode()));
  for (unsigned Side : {0, 1})
    if (copiesFixedRegister(MI, Side))
      Op.Token = mix(Side, xxh3_64bits(Target.getRegisterInfo()->getName(
                               MI.getOperand(Side).getReg())));
  Op.IsCall = MI.isCall();
  Op.IsPhi = MI.isPHI();
  Op.IsCheap = TII.isAsCheapAsAMove(MI);
  Op.Loads = MI.mayLoad();
  Op.Stores = MI.mayStore();
  int Predicate = MI.findFirstPredOperandIdx();
  for (const MachineOperand &Operand : MI.explicit_operands()) {
    Op.NamesGlobal |= Operand.isGlobal() || Operand.isCPI();
    Op.NamesSlot |= Operand.isFI();
    if (Operand.isImm() && int(Operand.getOperandNo()) != Predicate)
      Op.Immediate = Operand.getImm();
    if (Operand.isReg() && Operand.isDef() && Operand.getReg().isVirtual())
      Op.Bits =
          Target.getRegisterInfo()
              ->getRegSizeInBits(Operand.getReg(), MI.getMF()->getRegInfo())
              .getKnownMinValue();
  }
}

} // namespace

MachineValues::MachineValues(MachineFunction &MF)
    : MF(MF), MRI(MF.getRegInfo()), Dominators(MF), Loops(Dominators) {
  const TargetRegisterInfo &TRI = *MRI.getTargetRegisterInfo();
  const TargetLowering &Lowering = *MF.getSubtarget().getTargetLowering();
  General.resize(TRI.getNumRegs());
  for (MCRegister Whole :
       *Lowering.getRegClassFor(Lowering.getPointerTy(MF.getDataLayout())))
    for (MCRegister Part : TRI.subregs_inclusive(Whole))
      General.set(Part);
  for (const MachineBasicBlock &Block : MF)
    if (any_of(Block, [](const MachineInstr &MI) { return MI.isCall(); }))
      LoopsWithCalls.insert(Loops.getLoopFor(&Block));
}

void MachineValues::findOrder() {
  if (!Order.empty())
    return;
  Twins.clear();
  unsigned Next = 0;
  for (MachineBasicBlock &Block : MF) {
    for (MachineInstr &MI : Block) {
      // One that only informs a debugger stands with the next.
      Order[&MI] = MI.isDebugInstr() ? Next : Next++;
      if (isPure(MI) && Dominators.isReachableFromEntry(&Block))
        Twins[&MI].push_back(&MI);
    }
    Order[&Block] = Next++;
  }
}

unsigned MachineValues::positionOf(Point P) {
  findOrder();
  return P.At == P.Block->end() ? Order[P.Block] : Order[&*P.At];
}

ArrayRef<MachineInstr *> MachineValues::twinsOf(MachineInstr &MI) {
  findOrder();
  return Twins.find(&MI)->second;
}

Flow MachineValues::describe() {
  Flow Code;
  Results.clear();
  DenseMap<const MachineBasicBlock *, unsigned> Blocks;
  for (MachineBasicBlock &Block : MF) {
    Blocks[&Block] = Code.Blocks.size();
    Code.startBlock(Loops.getLoopDepth(&Block));
    for (MachineInstr &MI : instructionsWithoutDebug(Block.begin(), Block.end(),
                                                     /*SkipPseudoOp=*/false)) {
      describeMachineInstr(MI, Code.addOp());
      Results.push_back(resultOf(MI));
    }
    Results.emplace_back();
    Code.endBlock();
  }
  for (MachineBasicBlock &Block : MF) {
    for (MachineBasicBlock *Next : Block.successors())
      Code.addEdge(Blocks[&Block], Blocks[Next]);
    for (MachineInstr &MI : Block)
      for (MachineOperand &Use : MI.all_uses())
        if (MachineInstr *Def = Use.getReg().isVirtual() && !Use.isDebug()
                                    ? MRI.getUniqueVRegDef(Use.getReg())
                                    : nullptr;
            Def && !Def->isInsideBundle()) {
          Point Place{&Block, MI};
          if (MI.isPHI()) {
            Place.Block = MI.getOperand(Use.getOperandNo() + 1).getMBB();
            Place.At = Place.Block->end();
          }
          Code.addUse(positionOf({Def->getParent(), Def}),
                      {positionOf({&Block, MI}), positionOf(Place)});
        }
  }
  Code.analyse();
  return Code;
}

void MachineValues::listSites(unsigned Anchor,
                              std::vector<RewriteSite> &Sites) {
  Register Value = Results[Anchor];
  MachineInstr *MI = Value ? MRI.getUniqueVRegDef(Value) : nullptr;
  if (!MI || MRI.use_nodbg_empty(Value) ||
      !Dominators.isReachableFromEntry(MI->getParent()))
    return;
  Listing = &Sites;
  Listed = Anchor;
  listMotions(*this, *MI);
}

RewriteSite &MachineValues::add(Rewrite Kind, Point Target,
                                const MachineInstr *Value) {
  unsigned Position = positionOf(Target);
  return Listing->emplace_back(
      RewriteSite{Kind, Listed, Position, Value ? Order[Value] : Listed});
}

Register MachineValues::resultOf(const MachineInstr &MI) const {
  bool SawStore = false;
  if (!MI.isSafeToMove(SawStore) || MI.isCopy() || MI.isMetaInstruction() ||
      MI.isNotDuplicable() || MI.isConvergent() || MI.isBundled() ||
      MI.isInlineAsm() || MI.getPreInstrSymbol() || MI.getPostInstrSymbol() ||
      // The guard must not be kept where an overflow could reach it.
      MI.getOpcode() == TargetOpcode::LOAD_STACK_GUARD)
    return {};
  Register Result;
  for (const MachineOperand &Operand : MI.operands()) {
    if (Operand.isRegMask() || Operand.isMCSymbol() || Operand.isJTI())
      return {};
    Register Named = Operand.isReg() ? Operand.getReg() : Register();
    if (Named.isPhysical() &&
        (Operand.isDef() ? !Operand.isDead() : !MRI.isConstantPhysReg(Named)))
      return {};
    if (Named.isVirtual() && !MRI.hasOneDef(Named))
      return {};
    if (Named.isVirtual() && Operand.isDef()) {
      if (Result || Operand.getSubReg() ||
          !General[*MRI.getRegClass(Named)->begin()])
        return {};
      Result = Named;
    }
  }
  return Result;
}

bool MachineValues::isPure(const MachineInstr &MI) const {
  // A tail call may write over the function's own stack arguments.
  return resultOf(MI) &&
         (!MI.mayLoad() ||
          (MI.isDereferenceableInvariantLoad() &&
           none_of(MI.operands(), [](auto &Each) { return Each.isFI(); })));
}

MachineValues::Point MachineValues::endOf(MachineBasicBlock &Block) const {
  if (Block.hasEHPadSuccessor())
    for (MachineInstr &MI : reverse(Block))
      if (MI.isCall())
        return {&Block, MI};
  return {&Block, Block.getFirstTerminator()};
}

MachineValues::Point MachineValues::placeOf(MachineOperand &Use) {
  MachineInstr &User = *getBundleStart(Use.getParent()->getIterator());
  if (User.isPHI())
    return endOf(*User.getOperand(Use.getOperandNo() + 1).getMBB());
  MachineBasicBlock *Block = User.getParent();
  return {Block, User.isTerminator() ? Block->getFirstTerminator()
                                     : MachineBasicBlock::iterator(User)};
}

MachineValues::Uses MachineValues::usesOf(Register Value) {
  Uses All(make_pointer_range(MRI.use_nodbg_operands(Value)));
  auto Rank = [&](MachineOperand *Use) {
    return std::tuple(positionOf(placeOf(*Use)), Order.lookup(Use->getParent()),
                      Use->getOperandNo());
  };
  sort(All, [&](auto *A, auto *B) { return Rank(A) < Rank(B); });
  return All;
}

MachineValues::Point MachineValues::before(ArrayRef<Point> All) {
  MachineBasicBlock *Block = All.front().Block;
  for (Point Each : All)
    Block = Dominators.findNearestCommonDominator(Block, Each.Block);
  std::optional<Point> First;
  for (Point Each : All) {
    if (Each.Block != Block)
      Each = endOf(*Block);
    if (!First || positionOf(Each) < positionOf(*First))
      First = Each;
  }
  return *First;
}

bool MachineValues::dominates(MachineInstr &MI, Point P) {
  MachineBasicBlock *Home = MI.getParent();
  unsigned Own = positionOf({Home, getBundleStart(MI.getIterator())});
  if (Home == P.Block)
    return Own < positionOf(P);
  if (!Dominators.dominates(Home, P.Block))
    return false;
  // What follows a call that may throw does not reach the handler.
  return Own < positionOf(endOf(*Home)) ||
         any_of(
             Home->successors(),
             [&](MachineBasicBlock *Next) {
               return !MI.isTerminator() && !Next->isEHPad() &&
                      Next->pred_size() == 1 &&
                      Dominators.dominates(Next, P.Block);
             });
}

std::optional<MachineValues::Point> MachineValues::settle(const Chain &Moved,
                                                          Point P) {
  auto IsFree = [&](const MachineOperand &Def) {
    return !Def.getReg().isPhysical() ||
           P.Block->computeRegisterLiveness(
               MRI.getTargetRegisterInfo(), Def.getReg(), P.At,
               FlagsNeighbourhood) == MachineBasicBlock::LQR_Dead;
  };
  for (;;) {
    // No register that a call takes or gives may be in use at the point.
    bool IsClear = all_of(Moved, [&](MachineInstr *MI) {
      return all_of(MI->all_defs(), IsFree);
    });
    auto Next = skipDebugInstructionsForward(P.At, P.Block->end());
    IsClear &= Next == P.Block->end() || !copiesFixedRegister(*Next, 1);
    auto Last =
        P.At == P.Block->begin() ? P.At : prev_nodbg(P.At, P.Block->begin());
    bool IsFirst = Last == P.At || Last->isDebugInstr();
    if (IsClear && (IsFirst || !copiesFixedRegister(*Last, 0)))
      break;
    if (IsFirst || Last->isPHI() || Last->isPosition() || Last->isCall())
      return std::nullopt;
    P.At = Last;
  }
  for (MachineInstr *MI : Moved)
    for (MachineOperand &Use : MI->all_uses())
      if (MachineInstr *Def = Use.getReg().isVirtual()
                                  ? MRI.getUniqueVRegDef(Use.getReg())
                                  : nullptr;
          Def && !is_contained(Moved, Def) && !dominates(*Def, P))
        return std::nullopt;
  return P;
}

bool MachineValues::entersTightLoop(const MachineBasicBlock &From,
                                    const MachineBasicBlock &To) const {
  const MachineLoop *Around = Loops.getLoopFor(&To);
  return Around && !Around->contains(&From) && !LoopsWithCalls.contains(Around);
}

} // namespace compiler_opt
#endif
