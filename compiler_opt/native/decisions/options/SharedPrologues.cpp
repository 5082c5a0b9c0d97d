// LLVM makes the routines weak and visible, with a copy in each object. A
// library would export them, and call them through its PLT.

#include "SharedPrologues.h"
#include "Ordinary.h"
#include "Placement.h"
#include "Server.h"
#include "SharedRoutines.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

/// The routines save whole pairs of x19 to x30 and d8 to d15, overwrite x16 and
/// the link register, and have no landing pad and no signed return.
bool maySharePrologues(const llvm::Module &M) {
  using namespace llvm;
  auto CanShare = [](const Function &F) {
    StringRef Features = F.getFnAttribute("target-features").getValueAsString();
    return hasOrdinaryEntry(F) && hasOrdinaryBody(F) && !isPlaced(F) &&
           none_of(ArrayRef<StringRef>{"+reserve-", "+call-saved-", "+sve",
                                       "+sme", "+harden-sls"},
                   [&](StringRef Each) { return Features.contains(Each); }) &&
           none_of(
               ArrayRef<StringRef>{
                   "sign-return-address", "branch-target-enforcement",
                   "ptrauth-returns", "probe-stack", "guarded-control-stack",
                   "patchable-function-entry", "zero-call-used-regs",
                   "function-instrument", "xray-instruction-threshold",
                   "instrument-function-entry-inlined"},
               [&](StringRef Each) { return F.hasFnAttribute(Each); }) &&
           none_of(ArrayRef{Attribute::ShadowCallStack,
                            Attribute::SanitizeMemTag,
                            Attribute::SpeculativeLoadHardening},
                   [&](auto Each) { return F.hasFnAttribute(Each); });
  };
  // With no link to confirm it, enough functions must be there to share them.
  constexpr int64_t Enough = 24;
  if (!request()->hasOwnOption(SharedProloguesOption) &&
      count_if(M, keepsValuesAcrossCalls) < Enough)
    return false;
  Triple Target(M.getTargetTriple());
  return Target.isAArch64() && Target.isOSBinFormatELF() &&
         M.getCodeModel() != CodeModel::Large &&
         all_of(M, [&](const Function &F) {
           return F.isDeclarationForLinker() || !F.hasMinSize() || CanShare(F);
         });
}

} // namespace compiler_opt

#if __has_include("llvm/Target/RegisterTargetPassConfigCallback.h")
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

struct HideRoutines : MachineFunctionPass {
  static char ID;
  HideRoutines() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Hide shared prologues"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    Function &F = MF.getFunction();
    keepCallsOutOfSharedRoutines(MF, "OUTLINED_FUNCTION_EPILOG_TAIL");
    if (!F.hasLinkOnceODRLinkage() ||
        !F.getName().starts_with("OUTLINED_FUNCTION_"))
      return true;
    // Unless a link has checked it, the copy that wins may be in another
    // memory.
    if (!firstRequest()->hasOwnOption(SharedProloguesOption)) {
      F.setLinkage(GlobalValue::InternalLinkage);
      return true;
    }
    F.setVisibility(GlobalValue::HiddenVisibility);
    if (MF.getTarget().getTargetTriple().supportsCOMDAT())
      F.setComdat(F.getParent()->getOrInsertComdat(F.getName()));
    return true;
  }
};
char HideRoutines::ID;

RegisterTargetPassConfigCallback
    AddHiding([](TargetMachine &, PassManagerBase &, TargetPassConfig *Config) {
      const Request *R = firstRequest();
      if (R && (R->hasOption(SharedProloguesOption) ||
                is_contained(R->presetSettings(), SharedProloguesOption)))
        Config->insertPass(&FuncletLayoutID, new HideRoutines);
    });

} // namespace

bool canSharePrologues() { return true; }

} // namespace compiler_opt
#else
bool compiler_opt::canSharePrologues() { return false; }
#endif
