// AArch64 takes two instructions to reach an address, and one if that is within
// 1 MB. This uses the one where the whole link is sure to be that small, so a
// program that grows goes back to two.

#include "CodeSteps.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "LinkExtent.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/Target/TargetLoweringObjectFile.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char NearOption[] = "near-addresses";
constexpr char NearAttribute[] = "compiler-opt-near-addresses";

#if LLVM_VERSION_MAJOR >= 21

constexpr uint64_t AdrReach = 1 << 20;
/// What lld may leave between two segments, of which there are four.
constexpr uint64_t SegmentGap = 1 << 16;
/// For each byte of code, itself and at most three of tables for unwinding.
constexpr uint64_t CodeAndTables = 4;
/// For each symbol, its entries in the GOT, the PLT and those tables.
constexpr uint64_t SymbolBytes = 96;
/// AArch64II::MO_PAGE and MO_PAGEOFF | MO_NC, with no other flag.
constexpr unsigned PageFlag = 1, InPageFlag = 0x22;

/// Returns nothing if assembly has directives, which may add any amount.
std::optional<Extent> extentOf(Module &M, MachineModuleInfo &MMI) {
  if (!M.getModuleInlineAsm().empty() ||
      M.getNamedMetadata("llvm.dependent-libraries"))
    return std::nullopt;
  const DataLayout &Layout = M.getDataLayout();
  Extent Own;
  for (GlobalVariable &Variable : M.globals()) {
    Own.ReadOnly += Variable.isDeclaration() ? SymbolBytes : 0;
    if (!Variable.isDeclaration())
      (Variable.isConstant() && !Variable.getInitializer()->needsRelocation()
           ? Own.ReadOnly
           : Own.Writable) += Layout.getTypeAllocSize(Variable.getValueType()) +
                              Layout.getPreferredAlign(&Variable).value();
  }
  for (Function &F : M) {
    Own.ReadOnly += SymbolBytes + F.getAlign().valueOrOne().value();
    MachineFunction *MF = MMI.getMachineFunction(F);
    if (!MF)
      continue;
    for (const auto &Entry : MF->getConstantPool()->getConstants())
      Own.ReadOnly += 2 * Entry.getSizeInBytes(Layout);
    if (const MachineJumpTableInfo *Tables = MF->getJumpTableInfo())
      for (const MachineJumpTableEntry &Table : Tables->getJumpTables())
        Own.ReadOnly += 4 * Table.MBBs.size();
    for (MachineBasicBlock &Block : *MF) {
      Own.ReadOnly += Block.getAlignment().value() - 1;
      for (MachineInstr &MI : Block) {
        if (MI.isInlineAsm() &&
            StringRef(MI.getOperand(0).getSymbolName()).contains('.'))
          return std::nullopt;
        Own.ReadOnly +=
            CodeAndTables *
            MF->getSubtarget().getInstrInfo()->getInstSizeInBytes(MI);
      }
    }
  }
  return Own;
}

/// `Page` must be an ADRP. Returns the addition that completes the address, if
/// nothing else reads the page.
MachineInstr *completionOf(MachineInstr &Page) {
  MachineBasicBlock &Block = *Page.getParent();
  const TargetSubtargetInfo &Subtarget = Block.getParent()->getSubtarget();
  const TargetRegisterInfo *TRI = Subtarget.getRegisterInfo();
  Register Base = Page.getOperand(0).getReg();
  for (MachineInstr &MI : instructionsWithoutDebug(
           std::next(MachineBasicBlock::iterator(Page)), Block.end())) {
    if (!MI.readsRegister(Base, TRI) && !MI.modifiesRegister(Base, TRI))
      continue;
    if (Subtarget.getInstrInfo()->getName(MI.getOpcode()) != "ADDXri" ||
        MI.getOperand(0).getReg() != Base || MI.getOperand(1).getReg() != Base)
      return nullptr;
    MachineOperand Rest = MI.getOperand(2);
    if (Rest.getTargetFlags() != InPageFlag)
      return nullptr;
    Rest.setTargetFlags(PageFlag);
    return Rest.isIdenticalTo(Page.getOperand(1)) ? &MI : nullptr;
  }
  return nullptr;
}

void useNearAddresses(Module &M, MachineModuleInfo &MMI) {
  std::optional<Extent> Own = extentOf(M, MMI);
  if (!Own || Own->ReadOnly >= AdrReach)
    return;
  static const std::optional<Extent> Others = extentOfOtherInputs();
  if (!Others)
    return;
  // Constants come before the code, and variables after it.
  uint64_t ToConstants = Own->ReadOnly + 2 * Others->ReadOnly + SegmentGap,
           ToVariables =
               ToConstants + Own->Writable + Others->Writable + 3 * SegmentGap;
  auto IsNear = [&](const MachineOperand &Address) {
    if (Address.getTargetFlags() != PageFlag)
      return false;
    if (Address.isJTI())
      return ToConstants < AdrReach;
    const auto *Object = Address.isGlobal()
                             ? dyn_cast<GlobalObject>(Address.getGlobal())
                             : nullptr;
    if (!Object || !Object->hasLocalLinkage() || Object->hasSection() ||
        isa<GlobalIFunc>(Object))
      return false;
    SectionKind Kind =
        TargetLoweringObjectFile::getKindForGlobal(Object, MMI.getTarget());
    return (Kind.isReadOnly() || Kind.isText() ? ToConstants : ToVariables) +
               std::abs(Address.getOffset()) <
           AdrReach;
  };
  unsigned Adr = 0;
  for (Function &F : M) {
    MachineFunction *MF = MMI.getMachineFunction(F);
    if (!MF || !F.hasFnAttribute(NearAttribute))
      continue;
    const TargetInstrInfo &TII = *MF->getSubtarget().getInstrInfo();
    Adr = Adr ? Adr : opcodeNamed(TII, "ADR");
    for (MachineBasicBlock &Block : *MF)
      for (MachineInstr &Page : Block)
        if (TII.getName(Page.getOpcode()) == "ADRP" &&
            IsNear(Page.getOperand(1)))
          if (MachineInstr *Rest = completionOf(Page)) {
            Page.setDesc(TII.get(Adr));
            Page.getOperand(1).setTargetFlags(0);
            Rest->eraseFromParent();
          }
  }
}

void addNearAddresses(CodeSteps &Steps) {
  if (Steps.target().isAArch64())
    Steps.add(&FuncletLayoutID, NearAttribute,
              [](const HeldCode &Code) { useNearAddresses(Code.M, Code.MMI); });
}
#endif

Kind NearAddresses([](Kind &K) {
  K.FinishModule = [](Module &M, TargetMachine &TM, PassRunner &) {
    const Triple &Target = TM.getTargetTriple();
    if (request()->hasOption(NearOption) && stage() == Stage::MergedLink &&
        Target.isAArch64() && Target.isOSBinFormatELF())
      for (Function &F : M)
        if (!F.isDeclaration() && !isLeftAlone(F))
          F.addFnAttr(NearAttribute);
  };
#if LLVM_VERSION_MAJOR >= 21
  K.AddSteps = addNearAddresses;
#endif
  K.OptionFromLLVM21 = NearOption;
});

} // namespace
} // namespace compiler_opt
