// Makes an ordinary call of a tail call, so that it shares the function's
// epilogue rather than have its own.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_opt {
namespace {

bool isTailCall(const Instruction &I) {
  const auto *Call = dyn_cast<CallInst>(&I);
  return Call && Call->isTailCall() && isa<ReturnInst>(I.getNextNode()) &&
         (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

} // namespace

/// The callee then runs above the function's frame, so that must be small.
void listOrdinaryCalls(IRCode &Code, CallInst &Call) {
  if (!isTailCall(Call) || any_of(Code.F.getEntryBlock(), IsaPred<AllocaInst>))
    return;
  SmallVector<CallInst *, 4> All;
  for (BasicBlock *Exit : Code.blocksBefore(nullptr))
    if (Instruction *Last = Exit->getTerminator()->getPrevNode();
        Last && isTailCall(*Last))
      All.push_back(cast<CallInst>(Last));
  auto Add = [&](ArrayRef<CallInst *> Calls) {
    RewriteSite &S = Code.add(Rewrite::call_and_return, &Call, &Call);
    S.variant = Calls.size() > 1;
    S.members = Calls.size();
    S.others = All.size() - Calls.size();
    S.blocks = Code.blocksBefore(nullptr).size() - All.size();
    S.arguments = Call.arg_size();
    S.globals = !Call.isIndirectCall();
    S.calls = count_if(All, [&](CallInst *Each) {
      return Each->getCalledOperand() == Call.getCalledOperand();
    });
    S.Apply = [Calls = to_vector(Calls)] {
      for (CallInst *Each : Calls)
        Each->setTailCall(false);
    };
  };
  Add(&Call);
  if (All.size() > 1 && All.front() == &Call)
    Add(All);
}

} // namespace compiler_opt
#endif
