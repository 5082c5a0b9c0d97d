// Where one outlined routine ends with all that another does, it jumps to that
// one. A script can tell one routine of an object from another only by numbers
// that change with every edit. So this holds wherever their callers are placed.

#include "BranchCosts.h"
#include "CodeSteps.h"
#include "Guards.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "Routines.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringSet.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char TailsOption[] = "share-tails";
constexpr char TailsAttribute[] = "compiler-opt-share-tails";

#if LLVM_VERSION_MAJOR >= 21

struct RoutineBody {
  MachineFunction *MF;
  std::vector<Atom> Atoms;
  int Bytes = 0;
};

bool doesTheSame(const MachineInstr &Left, const MachineInstr &Right) {
  return Left.getOpcode() == Right.getOpcode() &&
         equal(Left.explicit_operands(), Right.explicit_operands(),
               [](const MachineOperand &A, const MachineOperand &B) {
                 return !A.isCPI() && A.isIdenticalTo(B);
               });
}

/// Returns a bit for each atom of `Long` that `Tail` stands in for, counted
/// from the end, or 0 if they cannot all be moved there.
uint64_t findTail(ArrayRef<Atom> Long, ArrayRef<Atom> Tail) {
  uint64_t Taken = 0;
  for (const Atom &Wanted : reverse(Tail)) {
    auto IsNext = [&](unsigned Back) {
      const Atom &A = Long[Long.size() - 1 - Back];
      return !(Taken >> Back & 1) &&
             !(A.Precedes >> (MaxSpan - 1 - Back) & ~Taken) &&
             doesTheSame(*A.Last, *Wanted.Last);
    };
    unsigned Back = 0;
    while (Back <= Long.back().Reach && !IsNext(Back))
      ++Back;
    if (Back > Long.back().Reach)
      return 0;
    Taken |= 1ull << Back;
  }
  return Taken;
}

/// Returns the routines that only marked functions use, as far as they end in a
/// return or a jump, the longest first.
std::vector<RoutineBody> readRoutines(Module &M, MachineModuleInfo &MMI,
                                      const CallForms &Forms,
                                      const TargetSubtargetInfo &Subtarget) {
  StringSet<> Refused;
  for (Function &F : M)
    if (MachineFunction *MF = MMI.getMachineFunction(F);
        MF && !F.hasFnAttribute(TailsAttribute))
      for (MachineBasicBlock &Block : *MF)
        for (MachineInstr &MI : Block.instrs())
          for (MachineOperand &Operand : MI.operands())
            if (Operand.isGlobal() || Operand.isSymbol())
              Refused.insert(Operand.isGlobal() ? Operand.getGlobal()->getName()
                                                : Operand.getSymbolName());
  std::vector<RoutineBody> Bodies;
  for (Function &F : M) {
    MachineFunction *MF = MMI.getMachineFunction(F);
    if (!MF || !F.getName().starts_with(RoutinePrefix) ||
        Refused.contains(F.getName()) || F.needsUnwindTableEntry() ||
        &MF->getSubtarget() != &Subtarget || MF->size() != 1 ||
        !is_contained({Forms.Return, Forms.Jump},
                      MF->front().back().getOpcode()))
      continue;
    TokenTable Tokens;
    AtomReader Reader(Tokens);
    Reader.read(MMI, *MF, Forms, HeatMap(), NearJumps());
    RoutineBody &Body =
        Bodies.emplace_back(RoutineBody{MF, std::move(Reader.Atoms)});
    for (const Atom &A : Body.Atoms)
      Body.Bytes += A.Bytes;
  }
  stable_sort(Bodies, [](const RoutineBody &Left, const RoutineBody &Right) {
    return Left.Bytes > Right.Bytes;
  });
  return Bodies;
}

bool jumpToTail(const RoutineBody &Long, const RoutineBody &Tail,
                const CallForms &Forms) {
  uint64_t Taken = findTail(Long.Atoms, Tail.Atoms);
  if (!Taken)
    return false;
  SmallVector<MachineInstr *> Shared;
  for (auto [Back, A] : enumerate(reverse(Long.Atoms)))
    if (Back < MaxSpan && Taken >> Back & 1)
      Shared.push_back(A.Last);
    // The jump may overwrite these, which hold nothing on entry.
    else if (A.Kills & ~LinkBit)
      return false;
  MachineBasicBlock &Block = Long.MF->front();
  for (MachineInstr *MI : Shared)
    MI->eraseFromParent();
  Forms.branch(Block, Block.end(), Forms.Jump,
               MachineOperand::CreateGA(&Tail.MF->getFunction(), 0));
  return true;
}

void shareTails(Module &M, MachineModuleInfo &MMI) {
  // Beyond this, comparing every pair would be slow.
  constexpr size_t MostCompared = 512;
  auto First = find_if(M, [&](const Function &F) {
    return F.getName().starts_with(RoutinePrefix) && MMI.getMachineFunction(F);
  });
  if (First == M.end() || isThumb1(*MMI.getMachineFunction(*First)))
    return;
  MachineFunction &Any = *MMI.getMachineFunction(*First);
  CallForms Forms(Any);
  std::vector<RoutineBody> Bodies =
      readRoutines(M, MMI, Forms, Any.getSubtarget());
  // A routine is not jumped to once it jumps on, so no call gains two jumps.
  BitVector IsTail(Bodies.size());
  for (size_t Long = 0; Long < Bodies.size(); ++Long)
    for (size_t Tail = Long + 1;
         !IsTail[Long] && Tail < std::min(Bodies.size(), Long + MostCompared) &&
         Bodies[Tail].Bytes > int(Forms.CallBytes);
         ++Tail)
      if (jumpToTail(Bodies[Long], Bodies[Tail], Forms)) {
        IsTail.set(Tail);
        break;
      }
}

void addTailSharing(CodeSteps &Steps) {
  Steps.add(passNamed("machine-outliner"), TailsAttribute,
            [](const HeldCode &Code) { shareTails(Code.M, Code.MMI); });
}
#endif

Kind SharedTails([](Kind &K) {
  K.HoldsAnywhere = true;
  // It follows the outliners.
  K.Turn = 1;
  K.FinishModule = [](Module &M, TargetMachine &TM, PassRunner &) {
    const Triple &Target = TM.getTargetTriple();
    if (request()->hasOption(TailsOption) && mayCallRoutines(M, TM) &&
        (Target.isRISCV() || Target.isThumb() ||
         Target.getArch() == Triple::aarch64))
      for (Function &F : M)
        if (!F.isDeclaration() && !isLeftAlone(F) && needsNoGuards(F))
          F.addFnAttr(TailsAttribute);
  };
#if LLVM_VERSION_MAJOR >= 21
  K.AddSteps = addTailSharing;
#endif
  K.OptionFromLLVM21 = TailsOption;
});

} // namespace
} // namespace compiler_opt
