// An outliner that runs before LLVM's. It counts bytes as the linker will leave
// them, reorders instructions to find more repeats, and on x86-64 takes only
// what costs little time.

#include "BranchCosts.h"
#include "CallForms.h"
#include "CodeSteps.h"
#include "Guards.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "Routines.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/Target/CGPassBuilderOption.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char OutlineOption[] = "outline";

#if LLVM_VERSION_MAJOR >= 21

/// The second takes what overlapped in the first, and calls to its routines.
constexpr unsigned OutliningRounds = 2;
/// RISC-V's calls are long beyond 1 MB, and its jumps cannot be.
constexpr size_t RiscvNearAtoms = 200000;

/// It lasts from one batch of a module's functions to the next.
class Outliner {
public:
  void operator()(const HeldCode &Code) {
    std::vector<MachineFunction *> Functions = Code.functions();
    erase_if(Functions, [](auto *MF) { return !mayOutlineFrom(*MF); });
    std::map<const TargetSubtargetInfo *, CallForms> Forms;
    RoutineCosts Costs = {};
    HeatMap Heats;
    NearJumps Near;
    for (MachineFunction *MF : Functions) {
      const CallForms &Own =
          Forms.try_emplace(&MF->getSubtarget(), *MF).first->second;
      Costs.Call = std::max<int>(Costs.Call, Own.CallBytes);
      Costs.Return = std::max<int>(Costs.Return, Own.ReturnBytes);
      Costs.ShorterJump = Own.IsThumb1 ? 2 : 0;
      guessHeat(*MF, Heats);
    }
    auto ReadAll = [&] {
      AtomReader Reader(Tokens);
      for (MachineFunction *MF : Functions)
        Reader.read(Code.MMI, *MF, Forms.at(&MF->getSubtarget()), Heats, Near);
      return Reader;
    };
    // A linker folds whole sections, so a twin's must hold nothing else.
    if (!Functions.empty() && isThumb1(*Functions.front())) {
      AtomReader Reader = ReadAll();
      for (MachineFunction *MF : Functions)
        if (!Reader.Twins.contains(MF))
          Near.offer(*MF);
    }
    for (unsigned Round = 0; Round < OutliningRounds; ++Round) {
      AtomReader Reader = ReadAll();
      if (Code.M.getTargetTriple().isRISCV() &&
          Reader.Atoms.size() > RiscvNearAtoms)
        break;
      for (const Pattern &Copies : choosePatterns(Reader.Atoms, Costs, Known)) {
        const CallForms &Own =
            Forms.at(&Copies[0][0]->Last->getMF()->getSubtarget());
        Function *&Routine = Known.routineOf(Copies[0]);
        if (!Routine)
          Routine = writeRoutine(Copies[0], Number++, Code.MMI, Own, Near);
        for (const Occurrence &Copy : Copies)
          if (Routine)
            replaceByCall(Copy, *Routine, Own);
      }
    }
    dropUnwindEntries(Code);
  }

private:
  TokenTable Tokens;
  RoutineTree Known;
  unsigned Number = 0;
};

/// Single functions are measured so, and a user may ask for it.
bool isOutliningOff() {
  cl::Option *Option =
      cl::getRegisteredOptions().lookup("enable-machine-outliner");
  return Option && static_cast<cl::opt<RunOutliner> *>(Option)->getValue() ==
                       RunOutliner::NeverOutline;
}

void addOutlining(CodeSteps &Steps) {
  if (isOutliningOff())
    return;
  Steps.add(&MachineSanitizerBinaryMetadataID, OutlineAttribute,
            [Own = std::make_shared<Outliner>()](const HeldCode &Code) {
              (*Own)(Code);
            });
  Steps.add(passNamed("machine-outliner"), OutlineAttribute, dropUnwindEntries);
}
#endif

void markForOutlining(Module &M, TargetMachine &TM, PassRunner &) {
  if (!request()->hasOption(OutlineOption) || !mayCallRoutines(M, TM))
    return;
  for (Function &F : M)
    if (!F.isDeclaration() && !F.hasComdat() && !isLeftAlone(F) &&
        needsNoGuards(F))
      F.addFnAttr(OutlineAttribute);
}

Kind Outlining([](Kind &K) {
  K.FinishModule = markForOutlining;
#if LLVM_VERSION_MAJOR >= 21
  K.AddSteps = addOutlining;
#endif
  K.OptionFromLLVM21 = OutlineOption;
});

} // namespace
} // namespace compiler_opt
