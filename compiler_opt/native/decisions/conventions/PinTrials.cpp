#include "PinTrials.h"
#include "Moves.h"
#include "Pins.h"
#include "llvm/IR/InstIterator.h"
#if LLVM_VERSION_MAJOR >= 21
#include "PinChoice.h"
#endif

using namespace llvm;

namespace compiler_opt {

/// A choice is the new pin, and then who gets it: the function itself as 0, and
/// its calls as numbered from 1.
static std::vector<CallBase *> numberCalls(Function &F) {
  std::vector<CallBase *> Calls = {nullptr};
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I))
      Calls.push_back(Call);
  return Calls;
}

MapVector<Function *, std::vector<PinTrial>>
listPinTrials(Module &M, const TargetMachine &TM) {
  MapVector<Function *, std::vector<PinTrial>> Trials;
#if LLVM_VERSION_MAJOR >= 21
  if (!M.getModuleFlag(PinFlag))
    return Trials;
  PinChooser Chooser(TM.getTargetTriple(), offerPins(M, TM));
  for (auto &[Callee, Own] : Chooser.Callees)
    for (Function *F : Own.Affected) {
      if (Chooser.isTooLarge(*F))
        continue;
      std::string Who;
      for (auto [Number, Call] : enumerate(numberCalls(*F)))
        if ((Call ? Call->getCalledFunction() : F) == Callee)
          Who += "," + std::to_string(Number);
      bool IsMade = Own.Pin == NoPin;
      for (int Pin : Own.Offered)
        if (IsMade || Pin == Own.Pin) {
          RewriteSite Site = Chooser.siteOf(*Callee, Pin, *F);
          Trials[F].push_back({std::to_string(IsMade ? Pin : NoPin) + Who,
                               {rewriteNames()[size_t(Site.Kind)],
                                Chooser.describer(*F).features(Site), IsMade,
                                Own.Offered.size()}});
        }
    }
#endif
  return Trials;
}

void applyPinTrial(Function &Copy, StringRef Choice) {
  if (Choice.empty())
    return;
  SmallVector<StringRef, 8> Words = wordsOf(Choice);
  std::vector<CallBase *> Calls = numberCalls(Copy);
  int Pin = std::stoi(Words.front().str());
  for (StringRef Word : drop_begin(Words))
    if (CallBase *Call = Calls[std::stoi(Word.str())]) {
      // It is a declaration there, and its other calls have pins of their own.
      setPin(*Call->getCalledFunction(), NoPin);
      setPin(*Call, Pin);
    } else {
      setPin(Copy, Pin);
    }
}

} // namespace compiler_opt
