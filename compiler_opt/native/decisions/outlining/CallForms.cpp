#include "CallForms.h"
#include "BranchCosts.h"
#include "MachineNames.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {

static bool hasCallForms(const MachineFunction &MF) {
  const Triple &Target = MF.getTarget().getTargetTriple();
  return isThumb2(MF) || Target.isRISCV() ||
         Target.getArch() == Triple::aarch64 ||
         (Target.getArch() == Triple::x86_64 && !Target.isX32());
}

bool mayOutlineFrom(MachineFunction &MF) {
  const Function &F = MF.getFunction();
  if (!F.hasFnAttribute(OutlineAttribute) || F.hasFnAttribute("nooutline") ||
      MF.exposesReturnsTwice())
    return false;
  // LLVM refuses all of Thumb-1. On Arm it otherwise asks only this.
  if (isThumb1(MF))
    return !F.hasSection() && !F.hasLinkOnceODRLinkage();
  // x86 and AArch64 say here whether the function uses the red zone.
  return hasCallForms(MF) &&
         MF.getSubtarget().getInstrInfo()->isFunctionSafeToOutlineFrom(
             MF, /*OutlineFromLinkOnceODRs=*/false);
}

CallForms::CallForms(const MachineFunction &MF)
    : TII(*MF.getSubtarget().getInstrInfo()),
      TRI(*MF.getSubtarget().getRegisterInfo()) {
  const Triple &Target = MF.getTarget().getTargetTriple();
  IsX86 = Target.isX86();
  IsThumb = Target.isThumb() || Target.isARM();
  IsThumb1 = isThumb1(MF);
  IsRiscv = Target.isRISCV();
  struct Names {
    StringRef Call, Jump, Return, Stack, Link, Scratch[3];
  };
  const Names Own =
      IsX86 ? Names{"CALL64pcrel32", "TAILJMPd64", "RET64", "RSP", "", {}}
      : IsThumb
          ? Names{"tBL", "tTAILJMPdND", "tBX_RET", "SP", "LR", {"R12", "CPSR"}}
      : IsRiscv
          ? Names{"PseudoCALL", "PseudoTAIL", "PseudoRET", "X2", "X1", {"X6"}}
          : Names{"BL", "TCRETURNdi", "RET",
                  "SP", "LR",         {"X16", "X17", "NZCV"}};
  Call = opcodeNamed(TII, Own.Call);
  Jump = opcodeNamed(TII, Own.Jump);
  Return = opcodeNamed(TII, Own.Return);
  Stack = registerNamed(TRI, Own.Stack);
  Link = registerNamed(TRI, Own.Link);
  for (StringRef Name : Own.Scratch)
    if (!Name.empty())
      Scratch.push_back(registerNamed(TRI, Name));
  auto Has = [&](StringRef Feature) {
    return MF.getSubtarget().checkFeatures(Feature);
  };
  CallBytes = IsX86 ? 5 : IsRiscv && !Has("+relax") ? 8 : 4;
  ReturnBytes = IsX86 ? 1 : IsThumb || (IsRiscv && Has("+zca")) ? 2 : 4;
}

static constexpr int64_t ThumbAlways = 14;

MachineInstrBuilder CallForms::branch(MachineBasicBlock &Block,
                                      MachineBasicBlock::iterator Before,
                                      unsigned Opcode,
                                      MachineOperand Target) const {
  constexpr unsigned RiscvCallFlag = 1;
  if (IsRiscv)
    Target.setTargetFlags(RiscvCallFlag);
  MachineInstrBuilder New = BuildMI(Block, Before, DebugLoc(), TII.get(Opcode));
  if (IsThumb && Opcode == Call)
    return New.addImm(ThumbAlways).addReg(0).add(Target);
  New.add(Target);
  if (IsThumb)
    New.addImm(ThumbAlways).addReg(0);
  else if (!IsX86 && !IsRiscv && Opcode == Jump)
    New.addImm(/*Bytes of stack to pop=*/0);
  return New;
}

void CallForms::appendReturn(MachineBasicBlock &Block) const {
  MachineInstrBuilder New = BuildMI(&Block, DebugLoc(), TII.get(Return));
  if (IsThumb)
    New.addImm(ThumbAlways).addReg(0);
  else if (!IsX86 && !IsRiscv)
    New.addReg(Link);
}

const MachineOperand &CallForms::targetOf(const MachineInstr &MI) const {
  return MI.getOperand(IsThumb && MI.getOpcode() == Call ? 2 : 0);
}

int64_t CallForms::bytesPopped(const MachineInstr &MI) const {
  StringRef Name = TII.getName(MI.getOpcode());
  if (Name.starts_with("ADD64ri") && MI.getOperand(0).getReg() == Stack)
    return std::max<int64_t>(MI.getOperand(2).getImm(), 0);
  return Name == "POP64r" ? 8 : Name.starts_with("PUSH64i") ? -8 : 0;
}

} // namespace compiler_opt
