// An outliner that runs before LLVM's. It counts bytes as the linker will leave
// them, reorders instructions to find more repeats, and on x86-64 takes only
// what costs little time.

#include "Outliner.h"
#include "BranchCosts.h"
#include "CallForms.h"
#include "Guards.h"
#include "MachineModuleStep.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#if LLVM_VERSION_MAJOR >= 21
#include "Routines.h"
#include "Trial.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/CGPassBuilderOption.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char OutlineOption[] = "outline";

/// To outline, the machine code of every function must be held at once, at some
/// 1.2 kB an instruction. LLVM does so anyway, but not on x86, where a preset
/// stops before that adds half to the compiler's memory.
constexpr unsigned MaxX86Instructions = 40000;
/// The pipeline is built with no sight of the module, but on the same thread.
thread_local bool IsTooLargeToOutline = false;

#if LLVM_VERSION_MAJOR >= 21

/// The second takes what overlapped in the first, and calls to its routines.
constexpr unsigned OutliningRounds = 2;
/// RISC-V's calls are long beyond 1 MB, and its jumps cannot be.
constexpr size_t RiscvNearAtoms = 200000;

void outlineRepeats(Module &M, MachineModuleInfo &MMI) {
  std::vector<MachineFunction *> Functions;
  std::map<const TargetSubtargetInfo *, CallForms> Forms;
  RoutineCosts Costs = {};
  HeatMap Heats;
  NearJumps Near;
  for (Function &F : M) {
    MachineFunction *MF = MMI.getMachineFunction(F);
    if (!MF || !mayOutlineFrom(*MF))
      continue;
    const CallForms &Own =
        Forms.try_emplace(&MF->getSubtarget(), *MF).first->second;
    Costs.Call = std::max<int>(Costs.Call, Own.CallBytes);
    Costs.Return = std::max<int>(Costs.Return, Own.ReturnBytes);
    Costs.ShorterJump = Own.IsThumb1 ? 2 : 0;
    Functions.push_back(MF);
    guessHeat(*MF, Heats);
  }
  auto ReadAll = [&] {
    AtomReader Reader;
    for (MachineFunction *MF : Functions)
      Reader.read(MMI, *MF, Forms.at(&MF->getSubtarget()), Heats, Near);
    return Reader;
  };
  // A linker folds whole sections, so a twin's must hold nothing else.
  if (!Functions.empty() && isThumb1(*Functions.front())) {
    AtomReader Reader = ReadAll();
    for (MachineFunction *MF : Functions)
      if (!Reader.Twins.contains(MF))
        Near.offer(*MF);
  }
  unsigned Number = 0;
  for (unsigned Round = 0; Round < OutliningRounds; ++Round) {
    AtomReader Reader = ReadAll();
    if (M.getTargetTriple().isRISCV() && Reader.Atoms.size() > RiscvNearAtoms)
      break;
    for (const Pattern &Copies : choosePatterns(Reader.Atoms, Costs))
      moveToRoutine(Copies, Number++, MMI,
                    Forms.at(&Copies[0][0]->Last->getMF()->getSubtarget()),
                    Near);
  }
  dropUnwindEntries(M, MMI);
}

/// Single functions are measured so, and a user may ask for it.
bool isOutliningOff() {
  cl::Option *Option =
      cl::getRegisteredOptions().lookup("enable-machine-outliner");
  return Option && static_cast<cl::opt<RunOutliner> *>(Option)->getValue() ==
                       RunOutliner::NeverOutline;
}

RegisterTargetPassConfigCallback AddOutliner([](TargetMachine &TM,
                                                PassManagerBase &,
                                                TargetPassConfig *Config) {
  if (!request() || isInTrial() || !firstRequest()->hasOption(OutlineOption) ||
      IsTooLargeToOutline || isOutliningOff())
    return;
  Config->insertPass(&MachineSanitizerBinaryMetadataID,
                     new MachineModuleStep(OutlineAttribute, outlineRepeats));
  if (auto *LLVMs = Pass::lookupPassInfo(StringRef("machine-outliner")))
    Config->insertPass(
        LLVMs->getTypeInfo(),
        new MachineModuleStep(OutlineAttribute, dropUnwindEntries));
});
#endif

void markForOutlining(Module &M, TargetMachine &TM, PassRunner &) {
  IsTooLargeToOutline = TM.getTargetTriple().isX86() &&
                        !request()->hasOwnOption(OutlineOption) &&
                        M.getInstructionCount() > MaxX86Instructions;
  if (!request()->hasOption(OutlineOption) || IsTooLargeToOutline ||
      !mayCallRoutines(M, TM))
    return;
  for (Function &F : M)
    if (!F.isDeclaration() && !F.hasComdat() && !isLeftAlone(F) &&
        needsNoGuards(F))
      F.addFnAttr(OutlineAttribute);
}

Kind Outlining([](Kind &K) {
  K.FinishModule = markForOutlining;
  K.OptionFromLLVM21 = OutlineOption;
});

} // namespace

bool mayHoldAllCode() { return !IsTooLargeToOutline; }

} // namespace compiler_opt
