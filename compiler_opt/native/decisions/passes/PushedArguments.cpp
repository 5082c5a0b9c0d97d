#include "PushedArguments.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr int64_t IntegerRegisters = 6, WordBytes = 8;
// Stored arguments lie in the frame, and may take half of its usual limit.
constexpr int64_t MaxStoredWords = 8;

int64_t wordsOnStack(const CallBase &Call) {
  const DataLayout &Layout = Call.getModule()->getDataLayout();
  int64_t Integers = 0, Copied = 0;
  for (unsigned I = 0; I < Call.arg_size(); ++I)
    if (Call.isByValArgument(I))
      Copied += Layout.getTypeAllocSize(Call.getParamByValType(I)) / WordBytes;
    else
      Integers += Call.getArgOperand(I)->getType()->isIntOrPtrTy();
  return Copied + std::max<int64_t>(Integers - IntegerRegisters, 0);
}

} // namespace

bool losesByPushingArguments(const Function &F) {
  if (Triple(F.getParent()->getTargetTriple()).getArch() != Triple::x86_64 ||
      none_of(F, [](const BasicBlock &Block) { return Block.isLandingPad(); }))
    return false;
  int64_t Calls = 0, Words = 0;
  for (const Instruction &I : instructions(F))
    if (const auto *Call = dyn_cast<CallBase>(&I);
        Call && !isa<IntrinsicInst>(Call)) {
      ++Calls;
      Words += wordsOnStack(*Call);
      if (wordsOnStack(*Call) > MaxStoredWords)
        return false;
    }
  return Words && Calls > Words;
}

} // namespace compiler_opt
