#include "BusyCode.h"
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/ADT/SCCIterator.h"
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
  constexpr unsigned PopularUses = 24;
  const Function &F = MF.getFunction();
  bool RunsOnce = F.doesNotReturn() || F.hasFnAttribute(Attribute::Cold) ||
                  F.getName() == "main";
  MachineDominatorTree Dominators(MF);
  MachineLoopInfo Loops(Dominators);
  MachineBranchProbabilityInfo Odds;
  MachineBlockFrequencyInfo Frequency(MF, Odds, Loops);
  // A function that is called from many places is likely to be called often.
  bool IsPopular = F.hasNUsesOrMore(PopularUses);
  // An interpreter's loop often has several entries, and is no natural loop.
  for (auto Cycle = scc_begin(&MF); !Cycle.isAtEnd(); ++Cycle)
    for (MachineBasicBlock *Block : *Cycle) {
      bool IsUsual = !RunsOnce && Frequency.getBlockFreqRelativeToEntryBlock(
                                      Block) >= Seldom;
      if (Cycle.hasCycle() || (IsUsual && IsPopular))
        Heats[Block] = Heat::Hot;
      else if (IsUsual && !Block->hasAddressTaken())
        Heats[Block] = Heat::Warm;
    }
}

} // namespace compiler_opt
#endif
