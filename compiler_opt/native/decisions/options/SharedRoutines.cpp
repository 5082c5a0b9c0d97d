#include "SharedRoutines.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_opt {

bool keepsValuesAcrossCalls(const Function &F) {
  return count_if(instructions(F), [](const Instruction &I) {
           return isa<CallBase>(I) && !isa<IntrinsicInst>(I);
         }) >= 2;
}

MachineInstr *findJumpToRoutine(MachineBasicBlock &Block, StringRef Routines) {
  auto IsRoutine = [&](const MachineOperand &Operand) {
    StringRef Name = Operand.isSymbol()   ? Operand.getSymbolName()
                     : Operand.isGlobal() ? Operand.getGlobal()->getName()
                                          : "";
    return Name.starts_with(Routines);
  };
  MachineBasicBlock::iterator Jump = Block.getFirstTerminator();
  if (Jump == Block.end() || none_of(Jump->operands(), IsRoutine))
    return nullptr;
  return &*Jump;
}

void keepCallsOutOfSharedRoutines(MachineFunction &MF, StringRef Routines) {
  for (MachineBasicBlock &Block : MF) {
    MachineInstr *Jump = findJumpToRoutine(Block, Routines);
    if (!Jump)
      continue;
    MachineBasicBlock::iterator AfterCall = Jump;
    while (AfterCall != Block.begin() && !std::prev(AfterCall)->isCall())
      --AfterCall;
    // No outliner goes past assembly, though it be empty.
    if (AfterCall != Block.begin())
      BuildMI(Block, AfterCall, DebugLoc(),
              MF.getSubtarget().getInstrInfo()->get(TargetOpcode::INLINEASM))
          .addExternalSymbol("")
          .addImm(InlineAsm::Extra_HasSideEffects);
  }
}

} // namespace compiler_opt
