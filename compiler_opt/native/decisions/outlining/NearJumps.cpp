#include "NearJumps.h"
#include "SharedSections.h"
#include "llvm/IR/Function.h"

using namespace llvm;

namespace compiler_opt {

static constexpr unsigned ThumbJumpReach = 2000;

void NearJumps::offer(MachineFunction &MF) {
  Function &F = MF.getFunction();
  // Between functions that unwind, each routine would need an entry of its own.
  if (mayShareSection(F) && !F.needsUnwindTableEntry())
    Hosts[&F] = &F;
}

bool NearJumps::reaches(const MachineOperand &Target) const {
  return Target.isGlobal() && Hosts.contains(Target.getGlobal());
}

bool NearJumps::reserve(const MachineOperand &Target, unsigned Bytes) {
  unsigned &Before = Taken[Hosts.at(Target.getGlobal())];
  if (Before + Bytes > ThumbJumpReach)
    return false;
  Before += Bytes;
  return true;
}

void NearJumps::place(MachineFunction &Routine, const MachineOperand &Target) {
  Function &Host = *Hosts.at(Target.getGlobal());
  standBefore(Routine, Host);
  Hosts[&Routine.getFunction()] = &Host;
}

} // namespace compiler_opt
