// Improves what the register allocator has chosen, before it is written into
// the code. The allocator takes the first register that is free; this moves
// values among registers while that removes copies or shortens instructions,
// or makes repeats for the outliners.

#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#if LLVM_VERSION_MAJOR >= 21
#include "CodeGeneration.h"
#include "Colouring.h"
#include "MachineNames.h"
#include "Matching.h"
#include "ShortForms.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LiveRegMatrix.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/VirtRegMap.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char ReassignOption[] = "reassign-registers";
constexpr char ReassignAttribute[] = "compiler-opt-reassign-registers";
constexpr char MatchOption[] = "match-registers";
constexpr char MatchAttribute[] = "compiler-opt-match-registers";

#if LLVM_VERSION_MAJOR >= 21

/// Puts the values back into an empty matrix, those of general registers in a
/// better order.
class Reassigner {
public:
  Reassigner(MachineFunction &MF, LiveRegMatrix &Matrix,
             const RegisterClassInfo &Classes)
      : MF(MF), MRI(MF.getRegInfo()), Matrix(Matrix), Classes(Classes) {}

  void run(LiveIntervals &Intervals, VirtRegMap &Map, bool Shortens,
           SequenceCounts *Seen) {
    addNodes(Intervals, Map);
    addNeighbours();
    addWishes();
    if (Shortens)
      Graph.improve();
    if (Seen)
      matchRegisters(MF, Graph, NodeOf, *Seen);
    assign();
  }

private:
  void addNodes(LiveIntervals &Intervals, VirtRegMap &Map) {
    const TargetRegisterInfo &TRI = *MRI.getTargetRegisterInfo();
    const TargetLowering &Lowering = *MF.getSubtarget().getTargetLowering();
    for (unsigned Colour : seq(Colouring::Colours))
      Graph.Nodes.push_back({Colour});
    for (MCRegister Whole :
         *Lowering.getRegClassFor(Lowering.getPointerTy(MF.getDataLayout())))
      for (MCRegister Part : TRI.subregs_inclusive(Whole))
        NodeOf[Part] = TRI.getEncodingValue(Whole) & 31;
    for (const MCPhysReg *Each = MRI.getCalleeSavedRegs(); *Each; ++Each)
      Unsaved |= NodeOf.contains(*Each) ? 1u << NodeOf[*Each] : 0;
    for (unsigned Index : seq(MRI.getNumVirtRegs())) {
      Register Value = Register::index2VirtReg(Index);
      MCRegister Old = Map.getPhys(Value);
      if (MRI.reg_nodbg_empty(Value) || !Old ||
          Intervals.getInterval(Value).empty())
        continue;
      Map.clearVirt(Value);
      if (!NodeOf.contains(Old)) {
        Matrix.assign(Intervals.getInterval(Value), Old);
        continue;
      }
      unsigned Colour = NodeOf[Old];
      Unsaved &= ~(1u << Colour);
      NodeOf[Value] = Graph.Nodes.size();
      Graph.Nodes.push_back({Colour});
      Values.push_back({&Intervals.getInterval(Value), Old});
    }
    for (auto [Value, Old] : Values)
      for (MCRegister Each : choicesFor(*Value))
        if (isFree(*Value, Each))
          Graph.Nodes[NodeOf[Value->reg()]].Allowed |= 1u << NodeOf[Each];
  }

  ArrayRef<MCPhysReg> choicesFor(const LiveInterval &Value) const {
    return Classes.getOrder(MRI.getRegClass(Value.reg()));
  }

  bool isFree(const LiveInterval &Value, MCRegister Choice) {
    return NodeOf.contains(Choice) && !(Unsaved >> NodeOf[Choice] & 1) &&
           Matrix.checkInterference(Value, Choice) == LiveRegMatrix::IK_Free;
  }

  /// Few values are live at once, as each has a register.
  void addNeighbours() {
    std::vector<std::tuple<SlotIndex, unsigned, SlotIndex>> Segments;
    for (auto [Value, Old] : Values)
      for (const LiveRange::Segment &Each : *Value)
        Segments.push_back({Each.start, NodeOf[Value->reg()], Each.end});
    sort(Segments);
    SmallVector<std::pair<unsigned, SlotIndex>> Live;
    DenseSet<std::pair<unsigned, unsigned>> Edges;
    for (auto [Start, N, End] : Segments) {
      erase_if(Live, [Now = Start](auto Each) { return Each.second <= Now; });
      for (auto [Other, Until] : Live)
        if (Edges.insert(std::minmax(N, Other)).second) {
          Graph.Nodes[N].Neighbours.push_back(Other);
          Graph.Nodes[Other].Neighbours.push_back(N);
        }
      Live.push_back({N, End});
    }
  }

  void addWishes() {
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block)
        for (const ShortForm &Form : shortFormsOf(MI)) {
          Colouring::Wish Wish{Form.Bytes, Form.Encodings, Form.Ties, {}};
          for (Register Each : Form.Registers)
            if (NodeOf.contains(Each))
              Wish.Nodes.push_back(NodeOf[Each]);
          for (unsigned N : Wish.Nodes)
            if (auto &Own = Graph.Nodes[N].Wishes;
                Own.empty() || Own.back() != Graph.Wishes.size())
              Own.push_back(Graph.Wishes.size());
          Graph.Wishes.push_back(Wish);
        }
  }

  /// LLVM's own test of interference must pass for each, or nothing changes.
  void assign() {
    size_t Done = 0;
    for (; Done < Values.size(); ++Done) {
      const LiveInterval &Value = *Values[Done].first;
      unsigned Colour = Graph.Nodes[NodeOf[Value.reg()]].Colour;
      ArrayRef<MCPhysReg> Choices = choicesFor(Value);
      auto *New = find_if(Choices, [&](MCRegister Each) {
        return NodeOf.lookup(Each) == Colour && isFree(Value, Each);
      });
      if (New == Choices.end())
        break;
      Matrix.assign(Value, *New);
    }
    if (Done == Values.size())
      return;
    for (auto [Value, Old] : ArrayRef(Values).take_front(Done))
      Matrix.unassign(*Value);
    for (auto [Value, Old] : Values)
      Matrix.assign(*Value, Old);
  }

  MachineFunction &MF;
  const MachineRegisterInfo &MRI;
  LiveRegMatrix &Matrix;
  const RegisterClassInfo &Classes;
  Colouring Graph;
  DenseMap<Register, unsigned> NodeOf;
  /// With the allocator's choices.
  std::vector<std::pair<LiveInterval *, MCRegister>> Values;
  /// The colours that the function would have to start saving.
  uint32_t Unsaved = 0;
};

struct ReassignRegisters : MachineFunctionPass {
  static char ID;
  ReassignRegisters() : MachineFunctionPass(ID) {}
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<LiveIntervalsWrapperPass>();
    Usage.addRequired<VirtRegMapWrapperLegacy>();
    Usage.addRequired<LiveRegMatrixWrapperLegacy>();
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    // A trial's result must not depend on the other functions.
    bool Shortens = MF.getFunction().hasFnAttribute(ReassignAttribute),
         Matches =
             MF.getFunction().hasFnAttribute(MatchAttribute) && !isInTrial();
    if (!Shortens && !Matches)
      return false;
    Classes.runOnMachineFunction(MF);
    // The allocator's last steps split and shrink values without telling its
    // matrix.
    auto &Matrix = getAnalysis<LiveRegMatrixWrapperLegacy>();
    Matrix.releaseMemory();
    Matrix.getLRM().invalidateVirtRegs();
    Reassigner(MF, Matrix.getLRM(), Classes)
        .run(getAnalysis<LiveIntervalsWrapperPass>().getLIS(),
             getAnalysis<VirtRegMapWrapperLegacy>().getVRM(), Shortens,
             Matches ? &Seen : nullptr);
    return true;
  }
  RegisterClassInfo Classes;
  SequenceCounts Seen;
};
char ReassignRegisters::ID;

// A target may run the allocator twice, so LLVM must be able to make the pass.
RegisterPass<ReassignRegisters> Reassigning("compiler-opt-reassign-registers",
                                            "Reassign registers");

RegisterTargetPassConfigCallback AddReassignment([](TargetMachine &,
                                                    PassManagerBase &,
                                                    TargetPassConfig *Config) {
  AnalysisID Allocator = passNamed("greedy");
  if (Allocator && request() &&
      (firstRequest()->hasOption(ReassignOption) ||
       firstRequest()->hasOption(MatchOption)))
    Config->insertPass(Allocator, &ReassignRegisters::ID);
});
#endif

bool mayReassign(const Function &F) {
  return !F.isDeclaration() && !isLeftAlone(F) &&
         !F.callsFunctionThatReturnsTwice();
}

bool hasShortForms(const Triple &Target) {
  return Target.isX86() || Target.isThumb() || Target.isRISCV();
}

Kind Reassignment([](Kind &K) {
  K.FinishModule = [](Module &M, TargetMachine &TM, PassRunner &) {
    if (request()->hasOption(ReassignOption) &&
        hasShortForms(TM.getTargetTriple()))
      for (Function &F : M)
        if (mayReassign(F))
          F.addFnAttr(ReassignAttribute);
  };
  K.OptionFromLLVM21 = ReassignOption;
});

Kind RegisterMatching([](Kind &K) {
  K.FinishModule = [](Module &M, TargetMachine &TM, PassRunner &) {
    const Triple &Target = TM.getTargetTriple();
    if (request()->hasOption(MatchOption) &&
        (hasShortForms(Target) || Target.isAArch64()))
      for (Function &F : M)
        // Nothing is outlined from a template's copy, and it may have twins.
        if (mayReassign(F) && !F.hasComdat())
          F.addFnAttr(MatchAttribute);
  };
  K.OptionFromLLVM21 = MatchOption;
});

} // namespace
} // namespace compiler_opt
