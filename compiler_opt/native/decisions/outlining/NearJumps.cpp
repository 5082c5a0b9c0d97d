#include "NearJumps.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSection.h"
#include "llvm/Target/TargetLoweringObjectFile.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {

static constexpr unsigned ThumbJumpReach = 2000;

void NearJumps::offer(MachineFunction &MF) {
  Function &F = MF.getFunction();
  // llvm.used gives a function a section of its own.
  auto IsListed = [](const User *List) {
    return isa<ConstantArray>(List) && any_of(List->users(), [](const User *U) {
             return U->getName() == "llvm.used";
           });
  };
  // Between functions that unwind, each routine would need an entry of its own.
  if (F.hasLocalLinkage() && !F.needsUnwindTableEntry() && !F.hasPrefixData() &&
      !F.hasMetadata(LLVMContext::MD_associated) &&
      F.getAlign().valueOrOne() <= 4 && none_of(F.users(), IsListed))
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
  Function &F = Routine.getFunction(), &Host = *Hosts.at(Target.getGlobal());
  const TargetMachine &TM = Routine.getTarget();
  if (!Host.hasSection())
    Host.setSection(
        TM.getObjFileLowering()->SectionForGlobal(&Host, TM)->getName());
  F.setSection(Host.getSection());
  auto &Order = Host.getParent()->getFunctionList();
  Order.splice(Host.getIterator(), Order, F.getIterator());
  Hosts[&F] = &Host;
}

} // namespace compiler_opt
