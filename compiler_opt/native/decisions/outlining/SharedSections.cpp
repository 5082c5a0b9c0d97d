#include "SharedSections.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSection.h"
#include "llvm/Target/TargetLoweringObjectFile.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {

static constexpr char SharedSectionAttribute[] = "compiler-opt-shared-section";

bool mayShareSection(const Function &F) {
  // llvm.used gives a function a section of its own.
  auto IsListed = [](const User *List) {
    return isa<ConstantArray>(List) && any_of(List->users(), [](const User *U) {
             return U->getName() == "llvm.used";
           });
  };
  return F.hasLocalLinkage() && !F.hasPrefixData() &&
         !F.hasMetadata(LLVMContext::MD_associated) &&
         !F.hasMetadata(LLVMContext::MD_func_sanitize) &&
         F.getAlign().valueOrOne() <= 4 && none_of(F.users(), IsListed);
}

void standBefore(MachineFunction &Guest, Function &Host) {
  Function &F = Guest.getFunction();
  const TargetMachine &TM = Guest.getTarget();
  if (!Host.hasSection())
    Host.setSection(
        TM.getObjFileLowering()->SectionForGlobal(&Host, TM)->getName());
  F.setSection(Host.getSection());
  for (Function *Each : {&F, &Host})
    Each->addFnAttr(SharedSectionAttribute);
  auto &Order = Host.getParent()->getFunctionList();
  Order.splice(Host.getIterator(), Order, F.getIterator());
}

bool shareSection(const Function &First, const Function &Second) {
  return First.hasFnAttribute(SharedSectionAttribute) &&
         Second.hasFnAttribute(SharedSectionAttribute) &&
         First.getSection() == Second.getSection();
}

} // namespace compiler_opt
