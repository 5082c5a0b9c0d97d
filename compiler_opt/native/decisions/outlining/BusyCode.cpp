#include "BusyCode.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {

void guessHeat(MachineFunction &MF, HeatMap &Heats) {
  // Elsewhere this follows LLVM's outliner, and so the option `spare-loops`.
  for (MachineBasicBlock &Block : MF)
    Heats[&Block] = Block.hasAddressTaken() ? Heat::Hot : Heat::Cold;
  if (!MF.getTarget().getTargetTriple().isX86())
    return;
  // Landing pads and the paths to an abort are far below this.
  constexpr double Seldom = 0.1;
  const Function &F = MF.getFunction();
  bool RunsOnce = F.doesNotReturn() || F.hasFnAttribute(Attribute::Cold) ||
                  F.getName() == "main";
  MachineDominatorTree Dominators(MF);
  MachineLoopInfo Loops(Dominators);
  MachineBranchProbabilityInfo Odds;
  MachineBlockFrequencyInfo Frequency(MF, Odds, Loops);
  for (MachineBasicBlock &Block : MF) {
    double Turns = Frequency.getBlockFreqRelativeToEntryBlock(&Block);
    // A cycle with several entries is not among the loops.
    if (Loops.getLoopFor(&Block) || Turns > 2)
      Heats[&Block] = Heat::Hot;
    else if (!RunsOnce && Turns >= Seldom && !Block.hasAddressTaken())
      Heats[&Block] = Heat::Warm;
  }
}

} // namespace compiler_opt
#endif
