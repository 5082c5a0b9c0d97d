#include "ShortForms.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr uint32_t AnyRegister = ~0u, FirstEight = 0xff, RiscvEight = 0xff00;

/// Opcodes that have a form of 2 bytes, if their constant is within bounds.
struct NarrowOpcodes {
  StringRef Names;
  uint32_t Encodings;
  unsigned Ties = 0;
  int64_t Least = 0, Most = 0;
};

// An opcode takes the first line that fits.
constexpr NarrowOpcodes ThumbOpcodes[] = {
    {"t2LDRi12 t2STRi12", FirstEight, 0, 0, 124},
    {"t2LDRHi12 t2STRHi12", FirstEight, 0, 0, 62},
    {"t2LDRBi12 t2STRBi12 t2LSLri t2LSRri t2ASRri", FirstEight, 0, 0, 31},
    {"t2MOVi t2MOVCCi t2CMPri", FirstEight, 0, 0, 255},
    {"t2ADDri t2SUBri", FirstEight, 0, 0, 7},
    {"t2ADDri t2SUBri", FirstEight, 1, 0, 255},
    {"t2LDRs t2LDRBs t2LDRHs t2LDRSBs t2LDRSHs t2STRs t2STRBs t2STRHs t2ADDrr "
     "t2SUBrr t2RSBri t2MVNr t2TSTrr t2UXTB t2UXTH t2SXTB t2SXTH t2REV "
     "t2MOVi32imm t2LDRpci",
     FirstEight},
    {"t2ANDrr t2ORRrr t2EORrr t2ADCrr t2MUL", FirstEight, 2},
    {"t2BICrr t2SBCrr t2LSLrr t2LSRrr t2ASRrr t2RORrr", FirstEight, 1}};
constexpr NarrowOpcodes RiscvOpcodes[] = {
    {"LW SW", RiscvEight, 0, 0, 124},
    {"LD SD", RiscvEight, 0, 0, 248},
    {"ADDI ADDIW", AnyRegister, 1, -32, 31},
    {"SLLI", AnyRegister, 1, 0, 63},
    {"ADD", AnyRegister, 2},
    {"ANDI", RiscvEight, 1, -32, 31},
    {"SRLI SRAI", RiscvEight, 1, 0, 63},
    {"AND OR XOR ADDW", RiscvEight, 2},
    {"SUB SUBW", RiscvEight, 1}};

void addX86Forms(const MachineInstr &MI, StringRef Name, ShortForm Form,
                 SmallVectorImpl<ShortForm> &Forms) {
  // r8 to r15 need a prefix, which an operation on 64 bits has anyway.
  if (!Name.contains("64") || Name.starts_with("LEA64_32") || MI.isCall() ||
      Name.starts_with("PUSH") || Name.starts_with("MOV32"))
    Forms.push_back({1, FirstEight, 0, Form.Registers});
  // As a base, r12 needs an index, and rbp and r13 a displacement.
  for (unsigned I = 0; I + 4 < MI.getNumExplicitOperands(); ++I)
    if (const MachineOperand *Parts = &MI.getOperand(I);
        Parts[0].isReg() && Parts[1].isImm() && Parts[2].isReg()) {
      uint32_t Longer = Parts[2].getReg() ? 0 : 1 << 12;
      if (Parts[3].isImm() && !Parts[3].getImm())
        Longer |= 1 << 5 | 1 << 13;
      Forms.push_back({1, ~Longer, 0, {Parts[0].getReg()}});
    }
}

} // namespace

SmallVector<ShortForm, 2> shortFormsOf(const MachineInstr &MI) {
  const MachineFunction &MF = *MI.getMF();
  const Triple &Target = MF.getTarget().getTargetTriple();
  StringRef Name = MF.getSubtarget().getInstrInfo()->getName(MI.getOpcode());
  ShortForm Form{2, AnyRegister, 1, {}};
  std::optional<int64_t> Constant;
  bool IsOnStack = false, IsSymbolic = false;
  for (auto [Operand, Info] : zip(MI.operands(), MI.getDesc().operands())) {
    if (Info.isPredicate() || Info.isOptionalDef())
      continue;
    if (Operand.isReg() && Operand.getReg())
      Form.Registers.push_back(Operand.getReg());
    else if (Operand.isImm())
      Constant = Operand.getImm();
    IsOnStack |= Operand.isFI();
    IsSymbolic |= Operand.getTargetFlags();
  }
  if (MI.isCopy())
    return {Form};
  SmallVector<ShortForm, 2> Forms;
  if (Target.isX86() && !MI.isMetaInstruction())
    addX86Forms(MI, Name, Form, Forms);
  if (Target.isX86() || IsSymbolic)
    return Forms;
  if (Target.isRISCV() && (Name == "BEQ" || Name == "BNE")) {
    // The register that is always zero has the encoding 0.
    if (Form.Registers[1].isPhysical())
      Forms.push_back({2, RiscvEight, 0, {Form.Registers[0]}});
    return Forms;
  }
  // An address in the frame is relative to the stack pointer, with more reach.
  if (IsOnStack) {
    if (Target.isRISCV()
            ? Name == "ADDI"
            : is_contained({"t2LDRi12", "t2STRi12", "t2ADDri"}, Name))
      Forms.push_back(
          {2, Target.isRISCV() ? RiscvEight : FirstEight, 0, Form.Registers});
    return Forms;
  }
  for (const NarrowOpcodes &Line :
       Target.isRISCV() ? ArrayRef(RiscvOpcodes) : ArrayRef(ThumbOpcodes))
    if ((!Constant || (*Constant >= Line.Least && *Constant <= Line.Most)) &&
        is_contained(split(Line.Names, ' '), Name))
      return {{2, Line.Encodings, Line.Ties, Form.Registers}};
  return Forms;
}

} // namespace compiler_opt
