// Puts a local function near the one that it jumps to, in the same section. The
// assembler or the linker then shortens the jump, and one to the very next
// function is left out.

#include "CodeSteps.h"
#include "Guards.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/Target/TargetMachine.h"
#if LLVM_VERSION_MAJOR >= 21
#include "Chains.h"
#include "Keys.h"
#include "Routines.h"
#include "SharedSections.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char OrderOption[] = "order-functions";
constexpr char OrderAttribute[] = "compiler-opt-order-functions";

#if LLVM_VERSION_MAJOR >= 21

/// Thumb places a function's literals as if its jumps to others were long. That
/// cannot matter while all of it is within a short load's reach.
constexpr int ThumbLiteralReach = 900;

const Function *functionIn(const MachineOperand &Operand, const Module &M) {
  if (Operand.isSymbol())
    return M.getFunction(Operand.getSymbolName());
  return Operand.isGlobal() && !Operand.getOffset()
             ? dyn_cast<Function>(Operand.getGlobal())
             : nullptr;
}

/// Returns the function that MI jumps to. By now it may be a plain branch.
const Function *jumpedTo(const MachineInstr &MI) {
  return (MI.isReturn() || MI.isBranch()) && MI.getNumOperands()
             ? functionIn(MI.getOperand(0),
                          *MI.getMF()->getFunction().getParent())
             : nullptr;
}

/// Returns the jump with which MF ends. It is not all of its block, so that the
/// function and its labels keep addresses of their own.
MachineInstr *lastJumpOf(MachineFunction &MF) {
  auto Real = make_filter_range(reverse(MF.back().instrs()), [](auto &MI) {
    return !MI.isMetaInstruction();
  });
  if (!hasNItemsOrMore(Real, 2))
    return nullptr;
  MachineInstr &Last = *Real.begin();
  return jumpedTo(Last) && Last.isBarrier() && !Last.isBundled() &&
                 !MF.getSubtarget().getInstrInfo()->isPredicated(Last)
             ? &Last
             : nullptr;
}

/// Returns the functions that a linker might fold with another, which it could
/// not once they shared a section.
DenseSet<const Function *> findFoldable(const HeldCode &Code) {
  DenseMap<const Function *, uint64_t> Hashes;
  // The second round tells apart those that name unequal functions.
  for (unsigned Round = 0; Round < 2; ++Round) {
    DenseMap<const Function *, uint64_t> Earlier;
    Earlier.swap(Hashes);
    auto HashOf = [&](const MachineOperand &Operand) -> uint64_t {
      if (const Function *F = functionIn(Operand, Code.M);
          F && Code.MMI.getMachineFunction(*F))
        return Earlier.lookup(F);
      if (Operand.isGlobal() || Operand.isSymbol() || Operand.isImm())
        return hash_value(Operand);
      return Operand.isReg() ? Operand.getReg().id() : 0;
    };
    for (MachineFunction *MF : Code.functions())
      for (MachineBasicBlock &Block : *MF)
        for (MachineInstr &MI : Block.instrs())
          if (!MI.isMetaInstruction()) {
            uint64_t &Hash = Hashes[&MF->getFunction()];
            Hash = mix(Hash, MI.getOpcode());
            for (const MachineOperand &Operand : MI.explicit_operands())
              Hash = mix(Hash, HashOf(Operand));
          }
  }
  std::map<uint64_t, unsigned> Counts;
  for (auto [F, Hash] : Hashes)
    ++Counts[Hash];
  DenseSet<const Function *> Foldable;
  for (auto [F, Hash] : Hashes)
    if (Counts[Hash] > 1)
      Foldable.insert(F);
  return Foldable;
}

/// LLVM's outliner numbers its routines. The calls to one lie in its memory, so
/// it must be emitted after them all.
bool isMovableRoutine(const Function &F) {
  StringRef Name = F.getName();
  return Name.consume_front(RoutinePrefix) && !isDigit(Name.front());
}

bool mayBeOrdered(const MachineFunction &MF) {
  const Function &F = MF.getFunction();
  if (!(F.hasFnAttribute(OrderAttribute) || isMovableRoutine(F)) ||
      !mayShareSection(F) || F.hasSection() || F.hasComdat() ||
      MF.hasBBSections())
    return false;
  if (!isThumb2(MF))
    return !MF.getTarget().getTargetTriple().isThumb();
  int Bytes = 0;
  bool Jumps = false;
  for (const MachineBasicBlock &Block : MF)
    for (const MachineInstr &MI : Block.instrs()) {
      Bytes += estimateBytes(MI);
      Jumps |= bool(jumpedTo(MI));
    }
  // Between functions that unwind, each other would need an entry of its own.
  return !F.needsUnwindTableEntry() && !(Jumps && Bytes > ThumbLiteralReach &&
                                         !MF.getConstantPool()->isEmpty());
}

JumpingFunction readJumps(MachineFunction &MF,
                          const DenseMap<const Function *, unsigned> &Indices) {
  JumpingFunction Read;
  // Elsewhere the linker may drop a function, and with it what it alone uses.
  bool MayMove =
      stage() == Stage::MergedLink || isMovableRoutine(MF.getFunction());
  size_t Literals =
      isThumb2(MF) ? MF.getConstantPool()->getConstants().size() : 0;
  const MachineInstr *Last = Literals ? nullptr : lastJumpOf(MF);
  for (MachineBasicBlock &Block : MF)
    for (MachineInstr &MI : Block.instrs()) {
      Read.Bytes += estimateBytes(MI);
      if (auto Target = Indices.find(jumpedTo(MI));
          MayMove && Target != Indices.end())
        Read.Jumps.push_back({Read.Bytes, Target->second, &MI == Last});
    }
  Read.Bytes += Literals * LiteralBytes;
  return Read;
}

void orderFunctions(const HeldCode &Code) {
  DenseSet<const Function *> Foldable = findFoldable(Code);
  std::vector<MachineFunction *> Movable;
  DenseMap<const Function *, unsigned> Indices;
  for (MachineFunction *MF : Code.functions())
    if (!Foldable.contains(&MF->getFunction()) && mayBeOrdered(*MF)) {
      Indices[&MF->getFunction()] = Movable.size();
      Movable.push_back(MF);
    }
  if (Movable.empty())
    return;
  std::vector<JumpingFunction> Functions;
  for (MachineFunction *MF : Movable)
    Functions.push_back(readJumps(*MF, Indices));
  for (const auto &Chain : formChains(Functions, jumpForm(*Movable.front()))) {
    MachineFunction &Last = *Movable[Chain.back()];
    for (unsigned Index : drop_end(Chain))
      standBefore(*Movable[Index], Last.getFunction());
  }
}

/// Runs last of all, as until then blocks may move and literals follow them.
/// What aligns the next function is made of instructions that do nothing.
struct FallThrough : MachineFunctionPass {
  static inline char ID;
  FallThrough() : MachineFunctionPass(ID) {}
  bool runOnMachineFunction(MachineFunction &MF) override {
    const Function &F = MF.getFunction();
    MachineInstr *Jump = lastJumpOf(MF);
    const Function *Next = Jump ? jumpedTo(*Jump) : nullptr;
    if (!Next || std::next(F.getIterator()) != Next->getIterator() ||
        !shareSection(F, *Next))
      return false;
    if (Jump->shouldUpdateAdditionalCallInfo())
      MF.eraseAdditionalCallInfo(Jump);
    Jump->eraseFromParent();
    return true;
  }
};
RegisterPass<FallThrough> FallingThrough("compiler-opt-fall-through",
                                         "Fall through to the next function");

void addOrdering(CodeSteps &Steps) {
  const Triple &Target = Steps.target();
  AnalysisID Last = passNamed(Target.isThumb() ? "arm-low-overhead-loops"
                                               : "unpack-mi-bundles");
  if (!Last)
    return;
  // LLVM runs no outliner of its own on x86.
  Steps.add(Target.isX86() ? &MachineSanitizerBinaryMetadataID
                           : passNamed("machine-outliner"),
            OrderAttribute, orderFunctions);
  Steps.Config.insertPass(Last, &FallThrough::ID);
}
#endif

void markForOrdering(Module &M, TargetMachine &TM, PassRunner &) {
  const Triple &Target = TM.getTargetTriple();
  if (!request()->hasOption(OrderOption) || !mayCallRoutines(M, TM) ||
      (TM.getFunctionSections() && !TM.getUniqueSectionNames()) ||
      TM.Options.EnableMachineFunctionSplitter ||
      !(Target.isX86() || Target.isThumb() || Target.isRISCV() ||
        Target.getArch() == Triple::aarch64))
    return;
  for (Function &F : M)
    if (!F.isDeclaration() && !isLeftAlone(F) && needsNoGuards(F))
      F.addFnAttr(OrderAttribute);
}

Kind Ordering([](Kind &K) {
  K.FinishModule = markForOrdering;
  // It follows all that makes or changes routines.
  K.Turn = 3;
#if LLVM_VERSION_MAJOR >= 21
  K.AddSteps = addOrdering;
#endif
  K.OptionFromLLVM21 = OrderOption;
});

} // namespace
} // namespace compiler_opt
