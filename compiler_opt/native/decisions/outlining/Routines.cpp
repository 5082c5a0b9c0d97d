#include "Routines.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/ADT/SetVector.h"
#include "llvm/CodeGen/CFIInstBuilder.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// Of a routine that is marked `nounwind`, though what it jumps to may throw.
constexpr char ThrowingAttribute[] = "compiler-opt-passes-exceptions";

/// The registers that a sequence needs on entry, and those that it writes.
struct RegisterFlow {
  SmallSetVector<MCRegister, 8> In, Out;
  const uint32_t *Preserved = nullptr;

  RegisterFlow(const Occurrence &Copy, const CallForms &Forms) {
    for (const Atom *A : Copy) {
      auto Operands = A->First == A->Last ? A->Last->operands()
                                          : A->Last->explicit_operands();
      for (const MachineOperand &Operand : Operands)
        if (Operand.isReg() && Operand.getReg() && Operand.readsReg() &&
            none_of(Out, [&](MCRegister Written) {
              return Forms.TRI.isSubRegisterEq(Written, Operand.getReg());
            }))
          In.insert(Operand.getReg());
      for (const MachineOperand &Operand : Operands)
        if (Operand.isRegMask())
          Preserved = Operand.getRegMask();
        else if (Operand.isReg() && Operand.getReg() && Operand.isDef())
          Out.insert(Operand.getReg());
    }
  }
};

MachineFunction &createRoutine(Function &Parent, unsigned Number,
                               MachineModuleInfo &MMI) {
  LLVMContext &Context = Parent.getContext();
  Function *F = Function::Create(
      FunctionType::get(Type::getVoidTy(Context), false),
      GlobalValue::InternalLinkage, RoutinePrefix + "SHARED_" + Twine(Number),
      Parent.getParent());
  F->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  F->addFnAttr(Attribute::OptimizeForSize);
  F->addFnAttr(Attribute::MinSize);
  F->addFnAttr("nooutline");
  for (StringRef Name : {"target-cpu", "tune-cpu", "target-features"})
    if (Parent.hasFnAttribute(Name))
      F->addFnAttr(Parent.getFnAttribute(Name));
  F->setUWTableKind(Parent.getUWTableKind());
  IRBuilder<>(BasicBlock::Create(Context, "", F)).CreateRetVoid();
  MachineFunction &MF = MMI.getOrCreateMachineFunction(*F);
  MF.setIsOutlined(true);
  MF.getProperties().resetIsSSA().setNoPHIs().setNoVRegs();
  MF.getRegInfo().freezeReservedRegs();
  MF.push_back(MF.CreateMachineBasicBlock());
  return MF;
}

/// Tells a debugger where x86's return address and saved registers are, which
/// follows from what the routine is yet to pop.
void describeStack(MachineBasicBlock &Body, const CallForms &Forms) {
  int64_t Offset = 8;
  for (MachineInstr &MI : Body)
    Offset += Forms.bytesPopped(MI);
  CFIInstBuilder AtEntry(Body, Body.begin(), MachineInstr::NoFlags);
  if (Offset != 8)
    AtEntry.buildDefCFAOffset(Offset);
  int64_t Previous = 0;
  for (MachineInstr &MI : make_early_inc_range(Body)) {
    int64_t Popped = Forms.bytesPopped(MI);
    if (Popped > 0 && Previous >= 0 && MI.mayLoad())
      AtEntry.buildOffset(MI.getOperand(0).getReg(), -Offset);
    Previous = Popped;
    if (Popped)
      CFIInstBuilder(Body, std::next(MI.getIterator()), MachineInstr::NoFlags)
          .buildDefCFAOffset(Offset -= Popped);
  }
}

void fillRoutine(MachineFunction &MF, const Occurrence &Copy,
                 const CallForms &Forms) {
  MachineBasicBlock &Body = MF.front();
  for (MCRegister Register : RegisterFlow(Copy, Forms).In)
    Body.addLiveIn(Register);
  if (Forms.Link)
    Body.addLiveIn(Forms.Link);
  Body.sortUniqueLiveIns();
  Atom::Role Ending = Copy.back()->Is;
  // The function that an operand comes from is freed before this is emitted.
  auto Own = [&](MachineOperand Operand) {
    if (!Operand.isSymbol())
      return Operand;
    MachineOperand Name = MachineOperand::CreateES(
        MF.createExternalSymbolName(Operand.getSymbolName()),
        Operand.getTargetFlags());
    Name.setOffset(Operand.getOffset());
    return Name;
  };
  auto Append = [&](const MachineInstr &Original) {
    MachineInstrBuilder New(
        MF, MF.CreateMachineInstr(Original.getDesc(), DebugLoc(), true));
    for (const MachineOperand &Operand : Original.operands())
      if (!Operand.isRegMask())
        New.add(Own(Operand));
    if (const Constant *Literal = literalOf(Original, Forms))
      New->getOperand(1).setIndex(MF.getConstantPool()->getConstantPoolIndex(
          Literal, Align(LiteralBytes)));
    Body.push_back(New);
    New->clearKillInfo();
    for (MachineOperand &Result : New->all_defs())
      Result.setIsDead(false);
    // The return address lies between the routine and its caller's frame.
    if (MachineOperand *Offset = stackDisplacement(*New, Forms);
        Offset && Ending != Atom::Exit)
      Offset->setImm(Offset->getImm() + 8);
  };
  for (const Atom *A : Copy) {
    if (A->First != A->Last)
      Append(*A->First);
    if (A->Is == Atom::Call)
      Forms.branch(Body, Body.end(), Forms.Jump, Own(Forms.targetOf(*A->Last)));
    else
      Append(*A->Last);
  }
  if (Ending == Atom::Plain)
    Forms.appendReturn(Body);
  if (Forms.IsX86)
    describeStack(Body, Forms);
}

} // namespace

void replaceByCall(const Occurrence &Copy, Function &Routine,
                   const CallForms &Forms) {
  MachineInstr &End = *Copy.back()->Last;
  MachineBasicBlock &Block = *End.getParent();
  bool IsExit = Copy.back()->Is == Atom::Exit;
  // Atoms lie in the order of the code.
  MachineInstr &Start = *(*min_element(Copy))->First;
  MachineInstrBuilder Call = Forms.branch(
      Block, std::next(End.getIterator()), IsExit ? Forms.Jump : Forms.Call,
      MachineOperand::CreateGA(&Routine, 0));
  Call->setDebugLoc(End.getDebugLoc());
  RegisterFlow Flow(Copy, Forms);
  if (Flow.Preserved)
    Call.addRegMask(Flow.Preserved);
  for (MCRegister Register : Flow.In)
    Call.addReg(Register, RegState::Implicit);
  for (MCRegister Register : Flow.Out)
    Call.addReg(Register, RegState::ImplicitDefine);

  for (MachineInstr &MI :
       make_early_inc_range(make_range(Start.getIterator(), End.getIterator())))
    if (MI.isKill() && isTransparent(MI))
      MI.eraseFromParent();
    else
      MI.clearKillInfo();
  for (const Atom *A : Copy) {
    if (A->First != A->Last)
      A->First->eraseFromParent();
    if (A->Last->shouldUpdateAdditionalCallInfo())
      Block.getParent()->eraseAdditionalCallInfo(A->Last);
    A->Last->eraseFromParent();
  }
}

Function *writeRoutine(const Occurrence &Copy, unsigned Number,
                       MachineModuleInfo &MMI, const CallForms &Forms,
                       NearJumps &Near) {
  const Atom &End = *Copy.back();
  bool StandsNear = Forms.IsThumb1 && End.Is == Atom::Call;
  // With the most that aligning it and its literals can take.
  unsigned Bytes = 4;
  for (const Atom *A : Copy)
    Bytes += A->Bytes + (A->LiteralShare ? LiteralBytes : 0);
  if (StandsNear && !Near.reserve(Forms.targetOf(*End.Last), Bytes))
    return nullptr;
  MachineFunction &Routine =
      createRoutine(End.Last->getMF()->getFunction(), Number, MMI);
  fillRoutine(Routine, Copy, Forms);
  if (StandsNear)
    Near.place(Routine, Forms.targetOf(*End.Last));
  return &Routine.getFunction();
}

void dropUnwindEntries(const HeldCode &Code) {
  auto PassesExceptions = [](const MachineOperand &Operand) {
    auto *F =
        Operand.isGlobal() ? dyn_cast<Function>(Operand.getGlobal()) : nullptr;
    return F && F->hasFnAttribute(ThrowingAttribute);
  };
  auto MayThrow = [&](const MachineInstr &Jump) {
    if (!Jump.isCall())
      return false;
    const MachineOperand &Target = Jump.getOperand(0);
    auto *F =
        Target.isGlobal() ? dyn_cast<Function>(Target.getGlobal()) : nullptr;
    return !F || !F->doesNotThrow() || PassesExceptions(Target);
  };
  for (MachineFunction *MF : Code.functions()) {
    Function &F = MF->getFunction();
    if (!F.getName().starts_with(RoutinePrefix) || MF->size() != 1 ||
        any_of(MF->front().instrs(), [](const MachineInstr &MI) {
          return MI.isCall() && !MI.isReturn();
        }))
      continue;
    if (!F.doesNotThrow() && any_of(MF->front().instrs(), MayThrow))
      F.addFnAttr(ThrowingAttribute);
    F.setDoesNotThrow();
    if (!unwindsAnywhere(F))
      F.setUWTableKind(UWTableKind::None);
  }
  // A caller's table of call sites would leave out a call to a `nounwind`
  // function, but not one to a symbol.
  for (MachineFunction *MF : Code.functions())
    for (MachineBasicBlock &Block : *MF)
      for (MachineInstr &MI : Block.instrs())
        for (MachineOperand &Operand : MI.operands())
          if (PassesExceptions(Operand))
            Operand.ChangeToES(Operand.getGlobal()->getName().data(),
                               Operand.getTargetFlags());
}

} // namespace compiler_opt
#endif
