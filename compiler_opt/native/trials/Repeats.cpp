#include "Repeats.h"
#include "Keys.h"
#include "Server.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr unsigned SequenceLengths[] = {2, 3, 4, 5, 6, 8, 11, 16, 24};

struct Sequence {
  uint64_t Hash;
  /// By index among all the function's instructions.
  unsigned First, End, Bytes;
  /// Whether it ends in a call or a return, and so needs no return of its own.
  bool Leaves;
};

uint64_t hashInstruction(const MachineInstr &MI) {
  uint64_t Hash = MI.getOpcode();
  for (const MachineOperand &Operand : MI.operands())
    Hash = mix(Hash,
               Operand.isReg()   ? Operand.getReg().id()
               : Operand.isImm() ? Operand.getImm()
               : Operand.isSymbol()
                   ? xxh3_64bits(StringRef(Operand.getSymbolName()))
               : Operand.isGlobal()
                   ? xxh3_64bits(
                         Operand.getGlobal()->getName().split(".llvm.").first) +
                         Operand.getOffset()
                   : 0);
  return Hash;
}

/// Returns the sequences in the order of their ends.
std::vector<Sequence> findSequences(const MachineModuleInfo &MMI,
                                    MachineFunction &MF) {
  const TargetInstrInfo &TII = *MF.getSubtarget().getInstrInfo();
  std::vector<Sequence> Found;
  if (!TII.isFunctionSafeToOutlineFrom(MF, /*OutlineFromLinkOnceODRs=*/false))
    return Found;
  bool IsX86 = MF.getTarget().getTargetTriple().isX86();
  std::vector<std::pair<uint64_t, unsigned>> Run;
  unsigned Index = 0;
  for (MachineBasicBlock &Block : MF) {
    unsigned Flags = 0;
    if (Block.hasAddressTaken() || !TII.isMBBSafeToOutlineFrom(Block, Flags))
      continue;
    Run.clear();
    for (auto It = Block.begin(); It != Block.end(); ++It) {
#if LLVM_VERSION_MAJOR >= 20
      outliner::InstrType Type = TII.getOutliningType(MMI, It, Flags);
#else
      outliner::InstrType Type = TII.getOutliningType(It, Flags);
#endif
      if (Type == outliner::InstrType::Invisible || It->isCFIInstruction())
        continue;
      ++Index;
      if (Type != outliner::InstrType::Illegal) {
        Run.push_back(
            {hashInstruction(*It), IsX86 ? 4 : TII.getInstSizeInBytes(*It)});
        Sequence S{0, Index, Index, 0, It->isCall() || It->isReturn()};
        for (unsigned Length : SequenceLengths) {
          if (Length > Run.size())
            break;
          for (; S.End - S.First < Length; --S.First) {
            auto [Hash, Bytes] = Run[Run.size() - 1 - (S.End - S.First)];
            S.Hash = mix(S.Hash, Hash);
            S.Bytes += Bytes;
          }
          Found.push_back(S);
        }
      }
      if (Type != outliner::InstrType::Legal)
        Run.clear();
    }
  }
  return Found;
}

/// The table is sorted words, whose low bits hold a count.
unsigned countInModule(uint64_t Hash) {
  static const std::vector<uint64_t> Table =
      firstRequest()->array<uint64_t>("repeats");
  constexpr uint64_t CountMask = 0xffff;
  auto It = lower_bound(Table, Hash & ~CountMask);
  return It != Table.end() && (*It ^ Hash) <= CountMask ? *It & CountMask : 0;
}

} // namespace

void listSequences(const MachineModuleInfo &MMI, MachineFunction &MF,
                   uint64_t Key, std::vector<uint64_t> &Hashes) {
  for (const Sequence &S : findSequences(MMI, MF))
    Hashes.insert(Hashes.end(), {S.Hash, mix(S.Hash, Key)});
}

unsigned estimateOutlinedBytes(const MachineModuleInfo &MMI,
                               MachineFunction &MF, uint64_t Key) {
  const Triple &Target = MF.getTarget().getTargetTriple();
  // RISC-V's outliner counts a call as it is before the linker shortens it.
  float Call = Target.isX86() ? 5 : 4,
        AssumedCall = Target.isRISCV() ? 8 : Call;
  float Return = Target.isAArch64() ? 4 : 2;

  std::vector<Sequence> Sequences = findSequences(MMI, MF);
  DenseMap<uint64_t, unsigned> Here;
  for (const Sequence &S : Sequences)
    ++Here[S.Hash];
  // The most that the first so many instructions can save.
  std::vector<float> Saved = {0};
  for (const Sequence &S : Sequences) {
    Saved.resize(S.End + 1, Saved.back());
    unsigned Before = countInModule(S.Hash);
    float Copies =
        Here[S.Hash] +
        (Before ? Before - std::min(Before, countInModule(mix(S.Hash, Key)))
                : 0);
    // Each copy pays its share of the outlined function.
    float Share = (S.Bytes + (S.Leaves ? 0 : Return)) / Copies;
    if (S.Bytes > AssumedCall + Share)
      Saved.back() =
          std::max(Saved.back(), Saved[S.First] + S.Bytes - Call - Share);
  }
  return Saved.back();
}

} // namespace compiler_opt
