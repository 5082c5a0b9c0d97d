// On x86-64 a switch's table takes four or eight bytes a case. This stores each
// case's distance from the start of its function instead, in two.

#include "CodeSteps.h"
#include "Guards.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/ADT/SetVector.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/Constants.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCSection.h"
#include "llvm/Target/TargetLoweringObjectFile.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char SwitchesOption[] = "narrow-switches";
constexpr char SwitchesAttribute[] = "compiler-opt-narrow-switches";

#if LLVM_VERSION_MAJOR >= 21

/// The parts of an address, as operands.
enum AddressPart { BasePart, ScalePart, IndexPart, OffsetPart };

/// Returns the blocks that start within 64 kB, however long each instruction
/// turns out. The assembler would refuse a greater distance.
DenseSet<const MachineBasicBlock *> findNearBlocks(const MachineFunction &MF) {
  // Room for what a pseudo stands for, and for what each table adds.
  constexpr uint64_t LongestInstruction = 15, LongestPseudo = 64;
  DenseSet<const MachineBasicBlock *> Near;
  uint64_t Bytes = 0;
  for (const MachineBasicBlock &Block : MF) {
    if (!isUInt<16>(Bytes += Block.getAlignment().value()))
      break;
    Near.insert(&Block);
    for (const MachineInstr &MI : Block.instrs()) {
      if (MI.isInlineAsm() || MI.getOpcode() == TargetOpcode::STACKMAP ||
          MI.getOpcode() == TargetOpcode::PATCHPOINT ||
          MI.getOpcode() == TargetOpcode::STATEPOINT)
        return Near;
      if (!MI.isMetaInstruction())
        Bytes += MI.isPseudo() || MI.isIndirectBranch() ? LongestPseudo
                                                        : LongestInstruction;
    }
  }
  return Near;
}

class SwitchNarrower {
public:
  explicit SwitchNarrower(MachineFunction &MF)
      : MF(MF), TII(*MF.getSubtarget().getInstrInfo()),
        TRI(*MF.getSubtarget().getRegisterInfo()) {}

  void run() {
    MachineJumpTableInfo &Tables = *MF.getJumpTableInfo();
    std::vector<SmallVector<MachineInstr *, 1>> Users(
        Tables.getJumpTables().size());
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block.instrs())
        for (const MachineOperand &Operand : MI.operands())
          if (Operand.isJTI())
            Users[Operand.getIndex()].push_back(&MI);
    DenseSet<const MachineBasicBlock *> Near = findNearBlocks(MF);
    for (auto [Index, Table, Own] : enumerate(Tables.getJumpTables(), Users))
      if (Own.size() == 1 &&
          all_of(Table.MBBs, [&](auto *Case) { return Near.contains(Case); }) &&
          (narrowRelative(*Own[0], Table.MBBs) ||
           narrowAbsolute(*Own[0], Table.MBBs)))
        Tables.RemoveJumpTable(Index);
  }

private:
  StringRef nameOf(const MachineInstr &MI) const {
    return TII.getName(MI.getOpcode());
  }

  bool isLiveIn(const MachineBasicBlock &Block, Register Wanted) const {
    return any_of(Block.liveins(), [&](const auto &Each) {
      return TRI.regsOverlap(Each.PhysReg, Wanted);
    });
  }

  /// Returns all that read the result of `Source`, or none if one of them could
  /// get another value in its place.
  SmallVector<MachineInstr *, 2> readersOf(MachineInstr &Source) const {
    Register Result = Source.getOperand(0).getReg();
    SmallVector<MachineInstr *, 2> Readers;
    SmallSetVector<MachineBasicBlock *, 8> Entered, Left;
    auto Follow = [&](MachineBasicBlock &Block,
                      MachineBasicBlock::iterator From) {
      bool IsKept =
          none_of(make_range(From, Block.end()), [&](MachineInstr &MI) {
            if (!MI.isDebugInstr() && MI.readsRegister(Result, &TRI))
              Readers.push_back(&MI);
            return MI.modifiesRegister(Result, &TRI);
          });
      if (IsKept)
        Left.insert(&Block);
      // A landing pad is entered from the middle of the block.
      for (MachineBasicBlock *Next : Block.successors())
        if ((IsKept || Next->isEHPad()) && isLiveIn(*Next, Result))
          Entered.insert(Next);
    };
    Follow(*Source.getParent(), std::next(Source.getIterator()));
    for (size_t Index = 0; Index < Entered.size(); ++Index)
      Follow(*Entered[Index], Entered[Index]->begin());
    for (MachineBasicBlock *Block : Entered)
      if (Block == Source.getParent() ||
          !all_of(Block->predecessors(),
                  [&](auto *Before) { return Left.contains(Before); }))
        return {};
    return Readers;
  }

  /// Position-independent code takes the table's address, loads a distance from
  /// it, adds the two and jumps. Now it starts from the function's address.
  bool narrowRelative(MachineInstr &Address,
                      ArrayRef<MachineBasicBlock *> Cases) {
    if (nameOf(Address) != "LEA64r")
      return false;
    auto Readers = readersOf(Address);
    if (Readers.size() != 2 || nameOf(*Readers[0]) != "MOVSX64rm32" ||
        nameOf(*Readers[1]) != "ADD64rr" ||
        !equal(readersOf(*Readers[0]), drop_begin(Readers)))
      return false;
    MachineInstr *Load = Readers[0];
    MachineOperand *Parts = &Load->getOperand(1);
    if (Parts[IndexPart].getReg() == Address.getOperand(0).getReg() ||
        Parts[ScalePart].getImm() != 4 || !Parts[OffsetPart].isImm() ||
        Parts[OffsetPart].getImm())
      return false;
    auto Flags = TII.getSerializableDirectMachineOperandTargetFlags();
    auto *FromStart = find_if(Flags, [](const auto &Each) {
      return Each.second == StringRef("x86-pic-base-offset");
    });
    MachineOperand &Origin = Address.getOperand(1 + OffsetPart);
    Origin.ChangeToMCSymbol(start());
    Origin.setOffset(0);
    Load->setDesc(TII.get(opcodeNamed(TII, "MOVZX64rm16")));
    Load->dropMemRefs(MF);
    Parts[ScalePart].setImm(2);
    Parts[OffsetPart].ChangeToGA(writeTable(Cases), 0, FromStart->first);
    return true;
  }

  /// Other code jumps through a table of addresses.
  bool narrowAbsolute(MachineInstr &Jump, ArrayRef<MachineBasicBlock *> Cases) {
    StringRef Variant = nameOf(Jump);
    MachineBasicBlock &Block = *Jump.getParent();
    const MachineOperand *Parts = &Jump.getOperand(0);
    if (!Variant.consume_front("JMP64m") ||
        !is_contained({"", "_NT"}, Variant) || Parts[BasePart].getReg() ||
        Parts[ScalePart].getImm() != 8 || !Parts[IndexPart].getReg() ||
        any_of(Cases, [&](auto *Case) {
          return isLiveIn(*Case, Parts[IndexPart].getReg());
        }))
      return false;
    Register Index = Parts[IndexPart].getReg();
    auto Add = [&](const Twine &Name) {
      return BuildMI(Block, Jump, Jump.getDebugLoc(),
                     TII.get(opcodeNamed(TII, Name.str())));
    };
    Add("MOVZX64rm16")
        .addDef(Index)
        .addReg(0)
        .addImm(2)
        .addReg(Index)
        .addGlobalAddress(writeTable(Cases))
        .addReg(0);
    Add("LEA64r")
        .addDef(Index)
        .addReg(Index)
        .addImm(1)
        .addReg(0)
        .addSym(start())
        .addReg(0);
    Add("JMP64r" + Variant).addReg(Index);
    Jump.eraseFromParent();
    return true;
  }

  /// 64-bit code has no other use for this symbol.
  MCSymbol *start() {
    addressOf(MF.front(), MF.getPICBaseSymbol());
    return MF.getPICBaseSymbol();
  }

  /// Puts the label into the block, and returns how a constant can name it.
  Constant *addressOf(MachineBasicBlock &Block, MCSymbol *Label) {
    Module &M = *MF.getFunction().getParent();
    GlobalVariable *&Named = Labels[Label];
    if (!Named) {
      BuildMI(Block, Block.begin(), DebugLoc(), TII.get(TargetOpcode::GC_LABEL))
          .addSym(Label);
      Named = new GlobalVariable(M, Type::getInt8Ty(M.getContext()), true,
                                 GlobalValue::ExternalLinkage, nullptr,
                                 "\1" + Label->getName());
      Named->setDSOLocal(true);
      Named->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    }
    return ConstantExpr::getPtrToInt(Named, Type::getInt64Ty(M.getContext()));
  }

  /// It goes into the section that LLVM's would have.
  GlobalVariable *writeTable(ArrayRef<MachineBasicBlock *> Cases) {
    Function &F = MF.getFunction();
    Type *Entry = Type::getInt16Ty(F.getContext());
    Constant *Start = addressOf(MF.front(), start());
    std::vector<Constant *> Distances;
    for (MachineBasicBlock *Case : Cases) {
      MCSymbol *Label = MF.getContext().getOrCreateSymbol(
          ".Lcase" + Twine(MF.getFunctionNumber()) + "_" +
          Twine(Case->getNumber()));
      Distances.push_back(ConstantExpr::getTrunc(
          ConstantExpr::getSub(addressOf(*Case, Label), Start), Entry));
    }
    Constant *Content =
        ConstantArray::get(ArrayType::get(Entry, Cases.size()), Distances);
    auto *Table =
        new GlobalVariable(*F.getParent(), Content->getType(), true,
                           GlobalValue::PrivateLinkage, Content, "cases");
    const TargetMachine &TM = MF.getTarget();
    Table->setSection(
        TM.getObjFileLowering()->getSectionForJumpTable(F, TM)->getName());
    Table->setComdat(F.getComdat());
    Table->setAlignment(Align(2));
    Table->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    return Table;
  }

  MachineFunction &MF;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  DenseMap<MCSymbol *, GlobalVariable *> Labels;
};

struct NarrowSwitches : MachineFunctionPass {
  static inline char ID;
  NarrowSwitches() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Narrow switches"; }
  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getJumpTableInfo() || MF.hasBBSections() ||
        !MF.getRegInfo().tracksLiveness() ||
        !MF.getFunction().hasFnAttribute(SwitchesAttribute))
      return false;
    SwitchNarrower(MF).run();
    return true;
  }
};

/// No block moves after this, and the outliner only makes them shorter.
void addSwitchNarrowing(CodeSteps &Steps) {
  if (Steps.target().isX86())
    Steps.Config.insertPass(&FuncletLayoutID, new NarrowSwitches);
}
#endif

void markForNarrowSwitches(Module &M, TargetMachine &TM, PassRunner &) {
  const Triple &Target = TM.getTargetTriple();
  if (!request()->hasOption(SwitchesOption) || !mayCallRoutines(M, TM) ||
      Target.getArch() != Triple::x86_64 || Target.isX32() ||
      TM.getCodeModel() != CodeModel::Small || !TM.getUniqueSectionNames() ||
      TM.Options.EnableMachineFunctionSplitter ||
      TM.getBBSectionsType() != BasicBlockSection::None)
    return;
  for (Function &F : M)
    if (!F.isDeclaration() && !isLeftAlone(F) && needsNoGuards(F))
      F.addFnAttr(SwitchesAttribute);
}

Kind SwitchNarrowing([](Kind &K) {
  K.FinishModule = markForNarrowSwitches;
#if LLVM_VERSION_MAJOR >= 21
  K.AddSteps = addSwitchNarrowing;
#endif
  K.OptionFromLLVM21 = SwitchesOption;
});

} // namespace
} // namespace compiler_opt
