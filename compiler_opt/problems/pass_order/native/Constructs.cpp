#include "Constructs.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace compiler_opt {

static bool readsCallersFrame(const Function &Intrinsic) {
  for (StringRef Name :
       {"llvm.returnaddress", "llvm.addressofreturnaddress",
        "llvm.frameaddress", "llvm.sponentry", "llvm.stackaddress",
        "llvm.read_register", "llvm.write_register", "llvm.localescape",
        "llvm.eh.dwarf.cfa", "llvm.eh.return", "llvm.eh.sjlj",
        "llvm.eh.unwind.init"})
    if (Intrinsic.getName().starts_with(Name))
      return true;
  return false;
}

static bool hasSpecialEntry(const Function &F) {
  for (StringRef Name : {"interrupt", "signal", "cmse_nonsecure_entry"})
    if (F.hasFnAttribute(Name))
      return true;
  return F.hasFnAttribute(Attribute::Naked) ||
         F.getCallingConv() == CallingConv::X86_INTR;
}

std::string listConstructs(const Module &M) {
  std::string Words;
  for (const Function &F : M) {
    if (F.isDeclaration() ? readsCallersFrame(F) : hasSpecialEntry(F))
      Words += "frame ";
    // Clang itself puts static constructors in .text.startup.
    if (!F.isDeclaration() && F.hasSection() &&
        F.getSection() != ".text.startup")
      Words += "section ";
    for (const Instruction &I : instructions(F))
      if (const auto *Alloca = dyn_cast<AllocaInst>(&I))
        if (!Alloca->isStaticAlloca())
          Words += "dynamic-stack ";
  }
  return Words;
}

} // namespace compiler_opt
