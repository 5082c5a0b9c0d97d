#include "Matching.h"
#include "Keys.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr unsigned LongestSequence = 8, LongestRun = 32, MatchingSweeps = 3;
/// Chosen on Debian's packages: how many copies a sequence will have in the end
/// for each so far, and what an instruction or a call is taken to cost.
constexpr float CopiesForEachSeen = 3, UsualBytes = 4;
constexpr float LeastMatchingGain = 0.1;

struct Operation {
  /// A hash of all but its registers.
  uint64_t Shape;
  SmallVector<unsigned, 3> Nodes;
  bool IsCopy, IsCall;
};
/// Instructions of which any that follow one another could be outlined.
using StraightRun = SmallVector<Operation, 4>;

uint64_t shapeOf(const MachineOperand &Operand, const MachineFunction &MF) {
  if (Operand.isCPI())
    return hash_value(
        MF.getConstantPool()->getConstants()[Operand.getIndex()].Val.ConstVal);
  if (Operand.isReg() || Operand.isRegMask())
    return 0;
  return hash_value(Operand);
}

std::vector<StraightRun> readRuns(const MachineFunction &MF,
                                  const DenseMap<Register, unsigned> &NodeOf) {
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
  std::vector<StraightRun> Runs;
  for (const MachineBasicBlock &Block : MF) {
    Runs.emplace_back();
    for (const MachineInstr &MI :
         make_range(Block.begin(), Block.getFirstTerminator())) {
      if (MI.isMetaInstruction() || TII.isFrameInstr(MI))
        continue;
      Operation Op{MI.getOpcode(), {}, MI.isCopy(), MI.isCall()};
      for (const MachineOperand &Operand : MI.explicit_operands())
        if (Operand.isReg() && NodeOf.contains(Operand.getReg()))
          Op.Nodes.push_back(NodeOf.at(Operand.getReg()));
        else
          Op.Shape = mix(Op.Shape, shapeOf(Operand, MF));
      Runs.back().push_back(Op);
      if (Op.IsCall || Runs.back().size() == LongestRun)
        Runs.emplace_back();
    }
  }
  return Runs;
}

class Matcher {
public:
  Matcher(ArrayRef<StraightRun> Runs, Colouring &Graph, SequenceCounts &Seen,
          bool EndsInCall)
      : Runs(Runs), Graph(Graph), Seen(Seen), EndsInCall(EndsInCall),
        RunsOf(Graph.Nodes.size()) {
    for (auto [Index, Run] : enumerate(Runs)) {
      Worths.push_back(worthOf(Run));
      for (const Operation &Op : Run)
        for (unsigned N : Op.Nodes)
          RunsOf[N].push_back(Index);
    }
  }

  void run() {
    uint32_t Used = 0;
    for (const Colouring::Node &N : drop_begin(Graph.Nodes, Colouring::Colours))
      Used |= 1u << N.Colour;
    for (unsigned Sweep = 0;
         Sweep < MatchingSweeps && std::exchange(HasChanged, false); ++Sweep)
      for (unsigned First : seq(Colouring::Colours))
        for (unsigned Second : seq(First))
          if (Used >> First & Used >> Second & 1)
            trySwaps(Graph.chainsOf(First, Second), First ^ Second);
    for (const StraightRun &Run : Runs)
      visit(Run, [&](unsigned, unsigned, uint64_t Hash, bool) {
        return ++Seen[Hash];
      });
  }

private:
  /// `Visit` takes where a sequence starts and ends, the earlier ends first. If
  /// it returns 0, the longer ones with that end are passed over.
  template <typename Visitor>
  void visit(const StraightRun &Run, Visitor Visit) const {
    SmallVector<uint64_t, LongestRun> Hashes;
    for (const Operation &Op : Run) {
      if (Op.IsCopy && Op.Nodes.size() == 2 &&
          Graph.Nodes[Op.Nodes[0]].Colour == Graph.Nodes[Op.Nodes[1]].Colour)
        continue;
      uint64_t Hash = Op.Shape;
      for (unsigned N : Op.Nodes)
        Hash = Hash * (Colouring::Colours + 1) + Graph.Nodes[N].Colour;
      Hashes.push_back(Hash);
      if (EndsInCall && !Op.IsCall)
        continue;
      unsigned End = Hashes.size();
      for (unsigned Start = End - 1; Start-- && End - Start <= LongestSequence;)
        if (Hash = mix(Hash, Hashes[Start]);
            !Visit(Start, End, Hash >> 1, Op.IsCall))
          break;
    }
  }

  /// Returns about how many bytes outlining would take from the run.
  float worthOf(const StraightRun &Run) const {
    // The most that the first so many instructions can save.
    SmallVector<float, LongestRun + 1> Best = {0};
    visit(Run, [&](unsigned Start, unsigned End, uint64_t Hash, bool IsCall) {
      Best.resize(End + 1, Best.back());
      unsigned Count = Seen.lookup(Hash), Length = End - Start;
      float Share = (Length + !IsCall) / (CopiesForEachSeen * Count + 1);
      Best[End] = std::max(Best[End], Best[Start] + Length - 1 - Share);
      return Count;
    });
    return Best.back() * UsualBytes;
  }

  /// A long repeat may need them all at once.
  void trySwaps(ArrayRef<Colouring::Chain> Chains, unsigned Difference) {
    Colouring::Chain All;
    for (const Colouring::Chain &Each : Chains)
      append_range(All, Each);
    if (Chains.size() > 1)
      trySwap(All, Difference);
    for (const Colouring::Chain &Each : Chains)
      trySwap(Each, Difference);
  }

  void trySwap(const Colouring::Chain &Nodes, unsigned Difference) {
    SmallSetVector<unsigned, 8> Changed;
    SmallVector<float, 8> New;
    float Gain = -Graph.swap(Nodes, Difference);
    // No byte is given up for a hope.
    if (Gain >= 0)
      for (unsigned N : Nodes)
        Changed.insert(RunsOf[N].begin(), RunsOf[N].end());
    for (unsigned Index : Changed)
      Gain += New.emplace_back(worthOf(Runs[Index])) - Worths[Index];
    if (Gain < LeastMatchingGain) {
      Graph.swap(Nodes, Difference);
      return;
    }
    HasChanged = true;
    for (auto [Index, Worth] : zip_equal(Changed, New))
      Worths[Index] = Worth;
  }

  ArrayRef<StraightRun> Runs;
  Colouring &Graph;
  SequenceCounts &Seen;
  /// On x86, few other sequences are outlined.
  bool EndsInCall;
  bool HasChanged = true;
  std::vector<float> Worths;
  /// By node.
  std::vector<SmallVector<unsigned, 4>> RunsOf;
};

} // namespace

void matchRegisters(const MachineFunction &MF, Colouring &Graph,
                    const DenseMap<Register, unsigned> &NodeOf,
                    SequenceCounts &Seen) {
  Matcher(readRuns(MF, NodeOf), Graph, Seen,
          MF.getTarget().getTargetTriple().isX86())
      .run();
}

} // namespace compiler_opt
