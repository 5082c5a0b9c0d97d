// The option that pins arguments, as Pins.h describes.

#include "Guards.h"
#include "PinTrials.h"
#include "Pins.h"
#include "Pipeline.h"
#include "Server.h"
#if LLVM_VERSION_MAJOR >= 21
#include "PinChoice.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DebugInfoMetadata.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char PinOption[] = "pin-arguments";

#if LLVM_VERSION_MAJOR >= 21

void pin(Function &F, int Pin) {
  setPin(F, Pin);
  for (User *Call : F.users())
    setPin(*cast<CallBase>(Call), Pin);
  // A debugger must not call it in the usual way.
  if (DISubprogram *Info = F.getSubprogram(); Info && Info->getType())
    Info->replaceType(MDNode::replaceWithPermanent(
        Info->getType()->cloneWithCC(dwarf::DW_CC_nocall)));
}

void pinArguments(Module &M, TargetMachine &TM, PassRunner &) {
  const Triple &Target = TM.getTargetTriple();
  bool IsKnown = (Target.getArch() == Triple::x86_64 && !Target.isX32()) ||
                 Target.getArch() == Triple::aarch64 || Target.isThumb();
  if (!request()->hasOption(PinOption) || !IsKnown || !mayCallRoutines(M, TM) ||
      any_of(M, handlesPins))
    return;
  PinChooser Chooser(Target, offerPins(M, TM));
  Chooser.choose(Foresight(request()->RewriteNet));
  for (auto &[F, Own] : Chooser.Callees)
    if (Own.Pin != NoPin)
      pin(*F, Own.Pin);
  if (!M.getModuleFlag(PinFlag))
    M.addModuleFlag(Module::Max, PinFlag, 1);
}
#else
void pinArguments(Module &, TargetMachine &, PassRunner &) {}
#endif

Kind Pinning([](Kind &K) {
  K.FinishModule = pinArguments;
  K.FinishFunction = [](Function &F, const Choices &Own, PassRunner &) {
    applyPinTrial(F, Own.lookup(PinKind));
  };
  // Functions that are pinned differently are no longer alike.
  K.Turn = 2;
  K.OptionFromLLVM21 = PinOption;
});

} // namespace
} // namespace compiler_opt
