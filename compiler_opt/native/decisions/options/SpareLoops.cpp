// Keeps the outliner out of loops that make no call, and off the main path of
// the others. The other choices would give it more to take there, where a call
// costs most.

#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#if __has_include("llvm/Target/RegisterTargetPassConfigCallback.h")
#define COMPILER_OPT_SPARES_LOOPS
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char OptionName[] = "spare-loops";
// As an attribute, the choice is part of the function's fingerprint.
constexpr char SpareAttribute[] = "compiler-opt-spare-loops";

#ifdef COMPILER_OPT_SPARES_LOOPS

// LLVM guesses that a loop turns 32 times, so this spares its main path.
constexpr double BusyTurns = 8;

bool makesCall(const MachineBasicBlock *Block) {
  return any_of(*Block, [](const MachineInstr &MI) { return MI.isCall(); });
}

struct SpareLoops : MachineFunctionPass {
  static char ID;
  SpareLoops() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Spare loops"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getFunction().hasFnAttribute(SpareAttribute))
      return false;
    MachineDominatorTree Dominators(MF);
    MachineLoopInfo Loops(Dominators);
    for (MachineLoop *Loop : Loops.getLoopsInPreorder())
      if (Loop->isInnermost() && none_of(Loop->blocks(), makesCall))
        // The outliner passes over a block whose address is taken.
        for (MachineBasicBlock *Block : Loop->blocks())
          Block->setMachineBlockAddressTaken();
    MachineBranchProbabilityInfo Odds;
    MachineBlockFrequencyInfo Frequency(MF, Odds, Loops);
    for (MachineBasicBlock &Block : MF)
      if (Frequency.getBlockFreqRelativeToEntryBlock(&Block) >= BusyTurns)
        Block.setMachineBlockAddressTaken();
    return true;
  }
};
char SpareLoops::ID;

RegisterTargetPassConfigCallback AddSparing([](TargetMachine &,
                                               PassManagerBase &,
                                               TargetPassConfig *Config) {
  if (request() && firstRequest()->hasOption(OptionName))
    Config->insertPass(&FuncletLayoutID, new SpareLoops);
});
constexpr bool CanSpareLoops = true;
#else
constexpr bool CanSpareLoops = false;
#endif

Kind Sparing([](Kind &K) {
  K.FinishModule = [](Module &M, TargetMachine &, PassRunner &) {
    if (!request()->hasOption(OptionName))
      return;
    // Branch protection would put a landing pad in each of the blocks.
    for (Function &F : M)
      if (!F.isDeclaration() && !isLeftAlone(F) &&
          !F.hasFnAttribute("branch-target-enforcement") &&
          !M.getModuleFlag("cf-protection-branch"))
        F.addFnAttr(SpareAttribute);
  };
  K.Lacks = [](StringRef RuleKind, StringRef Choice, PassRunner &) {
    return RuleKind == "option" && Choice == OptionName && !CanSpareLoops;
  };
});

} // namespace
} // namespace compiler_opt
