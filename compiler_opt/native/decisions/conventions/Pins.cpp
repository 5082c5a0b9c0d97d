#include "Pins.h"
#include "Guards.h"
#include "Safety.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace compiler_opt {

/// The choice takes time as the square of a function's calls.
static constexpr size_t MaxCallsWithPins = 2000;

int pinIn(const AttributeList &Attributes) {
  unsigned Index;
  return Attributes.hasAttrSomewhere(Attribute::SwiftSelf, &Index)
             ? Index - AttributeList::FirstArgIndex
             : NoPin;
}

bool handlesPins(const Function &F) {
  return pinIn(F.getAttributes()) != NoPin ||
         any_of(instructions(F), [](const Instruction &I) {
           const auto *Call = dyn_cast<CallBase>(&I);
           return Call && pinIn(Call->getAttributes()) != NoPin;
         });
}

static bool mayHandlePins(const Function &F, const TargetMachine &TM) {
  if (F.isDeclaration() || isLeftAlone(F) || !needsNoGuards(F) ||
      F.hasFnAttribute("split-stack") || F.hasGC())
    return false;
  size_t Calls = 0;
  for (const Instruction &I : instructions(F))
    if (const auto *Call = dyn_cast<CallBase>(&I))
      if (Call->isMustTailCall() || ++Calls > MaxCallsWithPins)
        return false;
  // Thumb-1's prologues and multiple loads overwrite low registers that they
  // take to be free.
  return !TM.getTargetTriple().isThumb() ||
         TM.getSubtargetImpl(F)->checkFeatures("+thumb-mode,+thumb2");
}

std::vector<Argument *> offerPins(Module &M, const TargetMachine &TM) {
  DenseSet<const Function *> Able;
  for (const Function &F : M)
    if (mayHandlePins(F, TM))
      Able.insert(&F);
  std::vector<Argument *> Offered;
  for (Function &F : M) {
    F.removeDeadConstantUsers();
    auto IsPlainCall = [&](const Use &U) {
      const auto *Call = dyn_cast<CallBase>(U.getUser());
      return Call && Call->isCallee(&U) && Call->getCalledFunction() &&
             Call->getCallingConv() == F.getCallingConv() &&
             Able.contains(Call->getFunction());
    };
    // A call that pins another value is never a tail call.
    if (!Able.contains(&F) || !F.hasLocalLinkage() || isNamedInAssembly(F) ||
        isOnTailCallCycle(F) || !all_of(F.uses(), IsPlainCall))
      continue;
    for (Argument &Parameter : F.args())
      if (Parameter.getType() == PointerType::getUnqual(M.getContext()) &&
          !Parameter.hasPointeeInMemoryValueAttr() &&
          !Parameter.hasInRegAttr() && !Parameter.hasNestAttr() &&
          !Parameter.hasSwiftErrorAttr())
        Offered.push_back(&Parameter);
  }
  return Offered;
}

} // namespace compiler_opt
