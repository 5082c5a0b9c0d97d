// Removes Thumb-1's comparisons with zero where the flags can hold the answer
// already: after a move, and after a call to a local function that returns with
// the flags set from its result. Other callers take no notice of the flags.

#include "BranchCosts.h"
#include "CodeSteps.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char FlagsOption[] = "reuse-flags";
constexpr char FlagsAttribute[] = "compiler-opt-reuse-flags";

#if LLVM_VERSION_MAJOR >= 21

class FlagReuser {
public:
  explicit FlagReuser(const MachineFunction &Any)
      : TII(*Any.getSubtarget().getInstrInfo()),
        TRI(*Any.getSubtarget().getRegisterInfo()),
        Compare(opcodeNamed(TII, "tCMPi8")),
        SettingMove(opcodeNamed(TII, "tMOVSr")),
        Flags(registerNamed(TRI, "CPSR")), Result(registerNamed(TRI, "R0")) {}

  void run(ArrayRef<MachineFunction *> Functions) {
    DenseMap<const GlobalValue *, SmallVector<MachineInstr *>> TestsOfResult;
    for (MachineFunction *MF : Functions)
      for (MachineBasicBlock &Block : *MF) {
        MachineInstr *Test = findTest(Block);
        if (!Test || foldIntoMove(*Test))
          continue;
        MachineInstr *Source = sourceOf(*Test, testedBy(*Test));
        if (Source && setsFlagsFrom(*Source, testedBy(*Test)))
          dropTest(*Test, *Source);
        else if (Source && nameOf(*Source) == "tBL" &&
                 Source->getOperand(2).isGlobal() && testedBy(*Test) == Result)
          TestsOfResult[Source->getOperand(2).getGlobal()].push_back(Test);
      }
    for (MachineFunction *MF : Functions) {
      ArrayRef<MachineInstr *> Tests = TestsOfResult[&MF->getFunction()];
      if (MF->getFunction().hasLocalLinkage() && returnFlags(*MF, Tests.size()))
        for (MachineInstr *Test : Tests)
          dropTest(*Test, *sourceOf(*Test, Result));
    }
  }

private:
  StringRef nameOf(const MachineInstr &MI) const {
    return TII.getName(MI.getOpcode());
  }
  static Register testedBy(const MachineInstr &Test) {
    return Test.getOperand(0).getReg();
  }

  /// Whether anything from the start of the block on reads the flags as they
  /// are.
  bool readsFlags(const MachineBasicBlock &Block,
                  SmallPtrSetImpl<const MachineBasicBlock *> &Seen) const {
    constexpr unsigned MostBlocks = 64;
    if (!Seen.insert(&Block).second)
      return false;
    for (const MachineInstr &MI : Block) {
      if (MI.isDebugInstr())
        continue;
      if (MI.readsRegister(Flags, &TRI))
        return true;
      if (MI.modifiesRegister(Flags, &TRI))
        return false;
    }
    return Seen.size() > MostBlocks ||
           any_of(Block.successors(), [&](const MachineBasicBlock *Next) {
             return readsFlags(*Next, Seen);
           });
  }

  /// Returns the comparison with zero that the block branches on, if nothing
  /// reads its carry or overflow, which a move does not set.
  MachineInstr *findTest(MachineBasicBlock &Block) const {
    constexpr int64_t Equal = 0, NotEqual = 1, Negative = 4, NotNegative = 5;
    for (MachineInstr &MI : reverse(Block)) {
      if (MI.isDebugInstr())
        continue;
      if (MI.readsRegister(Flags, &TRI) &&
          !(nameOf(MI) == "tBcc" &&
            is_contained({Equal, NotEqual, Negative, NotNegative},
                         MI.getOperand(1).getImm())))
        return nullptr;
      if (!MI.modifiesRegister(Flags, &TRI))
        continue;
      SmallPtrSet<const MachineBasicBlock *, 8> Seen;
      bool IsTest = MI.getOpcode() == Compare && MI.getOperand(1).isImm() &&
                    !MI.getOperand(1).getImm() &&
                    none_of(Block.successors(), [&](MachineBasicBlock *Next) {
                      return readsFlags(*Next, Seen);
                    });
      return IsTest ? &MI : nullptr;
    }
    return nullptr;
  }

  bool touches(const MachineInstr &MI, Register Value) const {
    return !MI.isDebugInstr() &&
           (MI.isInlineAsm() || MI.readsRegister(Flags, &TRI) ||
            MI.modifiesRegister(Flags, &TRI) ||
            MI.modifiesRegister(Value, &TRI));
  }

  /// Returns the last instruction before `End` to touch the flags or write
  /// `Value`.
  MachineInstr *sourceOf(MachineInstr &End, Register Value) const {
    MachineInstr *MI = End.getPrevNode();
    while (MI && !touches(*MI, Value))
      MI = MI->getPrevNode();
    return MI;
  }

  /// Whether it moves `Value`, or to `Value`, between registers that `movs`
  /// takes.
  bool moves(const MachineInstr &MI, Register Value) const {
    if (nameOf(MI) != "tMOVr")
      return false;
    Register To = MI.getOperand(0).getReg(), From = MI.getOperand(1).getReg();
    return (To == Value || From == Value) && TRI.getEncodingValue(To) < 8 &&
           TRI.getEncodingValue(From) < 8;
  }

  bool setsFlagsFrom(const MachineInstr &MI, Register Value) const {
    static constexpr StringRef Names[] = {
        "tMOVi8", "tMOVSr", "tMVN",   "tRSB",   "tADDi3", "tADDi8", "tADDrr",
        "tADC",   "tSUBi3", "tSUBi8", "tSUBrr", "tSBC",   "tAND",   "tORR",
        "tEOR",   "tBIC",   "tLSLri", "tLSRri", "tASRri", "tMUL"};
    return is_contained(Names, nameOf(MI)) &&
           MI.getOperand(0).getReg() == Value &&
           MI.modifiesRegister(Flags, &TRI);
  }

  MachineInstr &makeSetting(MachineInstr &Move) const {
    MachineInstr &New = *BuildMI(*Move.getParent(), Move, Move.getDebugLoc(),
                                 TII.get(SettingMove))
                             .add(Move.getOperand(0))
                             .add(Move.getOperand(1))
                             .setMIFlags(Move.getFlags());
    Move.eraseFromParent();
    return New;
  }

  void keepFlagsOf(MachineInstr &Source) const {
    Source.clearRegisterDeads(Flags);
    Source.addRegisterDefined(Flags, &TRI);
  }

  void dropTest(MachineInstr &Test, MachineInstr &Source) const {
    keepFlagsOf(Source);
    Test.eraseFromParent();
  }

  /// Looks both ways, for as long as the value and the flags are left alone.
  bool foldIntoMove(MachineInstr &Test) const {
    Register Value = testedBy(Test);
    for (bool IsBefore : {true, false})
      for (MachineInstr *MI = &Test;
           (MI = IsBefore ? MI->getPrevNode() : MI->getNextNode());) {
        if (moves(*MI, Value) &&
            (IsBefore || MI->getOperand(1).getReg() == Value)) {
          dropTest(Test, makeSetting(*MI));
          return true;
        }
        if (touches(*MI, Value))
          break;
      }
    return false;
  }

  /// Makes each return leave the flags set, if that adds fewer instructions
  /// than the callers have tests.
  bool returnFlags(MachineFunction &MF, size_t Tests) const {
    SmallVector<MachineInstr *> Returns;
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block)
        if (MI.isReturn())
          Returns.push_back(&MI);
    size_t Added = 0;
    for (MachineInstr *Return : Returns) {
      if (!is_contained({"tPOP_RET", "tBX_RET"}, nameOf(*Return)) ||
          Return->modifiesRegister(Result, &TRI) ||
          !Return->readsRegister(Result, &TRI))
        return false;
      MachineInstr *Source = sourceOf(*Return, Result);
      Added += !Source ||
               !(moves(*Source, Result) || setsFlagsFrom(*Source, Result));
    }
    if (Added >= Tests)
      return false;
    constexpr int64_t Always = 14;
    for (MachineInstr *Return : Returns) {
      MachineInstr *Source = sourceOf(*Return, Result);
      if (Source && moves(*Source, Result))
        makeSetting(*Source);
      else if (Source && setsFlagsFrom(*Source, Result))
        keepFlagsOf(*Source);
      else
        BuildMI(*Return->getParent(), *Return, Return->getDebugLoc(),
                TII.get(Compare))
            .addReg(Result)
            .addImm(0)
            .addImm(Always)
            .addReg(0);
      MachineInstrBuilder(MF, Return).addReg(Flags, RegState::Implicit);
    }
    return true;
  }

  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  unsigned Compare, SettingMove;
  MCRegister Flags, Result;
};

void reuseFlags(const HeldCode &Code) {
  std::vector<MachineFunction *> Functions = Code.functions();
  erase_if(Functions, [](const MachineFunction *MF) {
    return !MF->getFunction().hasFnAttribute(FlagsAttribute) ||
           !isThumb1(*MF) || MF->exposesReturnsTwice();
  });
  if (!Functions.empty())
    FlagReuser(*Functions.front()).run(Functions);
}

/// This comes before the outliner, which is to see the code that stays.
void addFlagReuse(CodeSteps &Steps) {
  if (Steps.target().isThumb())
    Steps.add(&StackMapLivenessID, FlagsAttribute, reuseFlags);
}
#endif

Kind FlagReuse([](Kind &K) {
  // It adds no reference, and LLVM has no outliner for Thumb-1 that could.
  K.HoldsAnywhere = true;
  K.FinishModule = [](Module &M, TargetMachine &, PassRunner &) {
    if (!request()->hasOption(FlagsOption) || targetName() != "thumb-1")
      return;
    for (Function &F : M)
      if (!F.isDeclaration() && !isLeftAlone(F))
        F.addFnAttr(FlagsAttribute);
  };
#if LLVM_VERSION_MAJOR >= 21
  K.AddSteps = addFlagReuse;
#endif
  K.OptionFromLLVM21 = FlagsOption;
});

} // namespace
} // namespace compiler_opt
