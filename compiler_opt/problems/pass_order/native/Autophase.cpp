#include "Autophase.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// Histograms from which each count is read. A degree of 3 stands for more
/// than 2.
struct Tally {
  int64_t Opcodes[Instruction::OtherOpsEnd] = {};
  int64_t ByDegree[/*predecessors*/ 4][/*successors*/ 4] = {};
  int64_t ByPhis[3] = {}, ByPhiInputs[3] = {}, ByLength[3] = {};
  int64_t Blocks = 0, Instructions = 0, PhiInputs = 0;
  int64_t Edges = 0, CriticalEdges = 0, Branches = 0, Jumps = 0;
  int64_t Int32s = 0, Int64s = 0, Zeros = 0, Ones = 0;
  int64_t IntegerCalls = 0, Unary = 0, BinaryWithConstant = 0;

  void add(const Instruction &I) {
    ++Opcodes[I.getOpcode()];
    for (const Value *Operand : I.operand_values())
      if (const auto *C = dyn_cast<ConstantInt>(Operand))
        add(*C);
    if (const auto *Call = dyn_cast<CallInst>(&I)) {
      IntegerCalls +=
          Call->getCalledFunction() && Call->getType()->isIntegerTy();
    } else if (isa<BinaryOperator>(I)) {
      BinaryWithConstant +=
          isa<Constant>(I.getOperand(0)) || isa<Constant>(I.getOperand(1));
    } else if (const auto *Switch = dyn_cast<SwitchInst>(&I)) {
      // Case values count whether or not this LLVM keeps them as operands.
      if (Switch->getNumOperands() < 2 * Switch->getNumSuccessors())
        for (const auto &Case : Switch->cases())
          add(*Case.getCaseValue());
    }
    Unary += isa<UnaryInstruction>(I);
  }

  void add(const ConstantInt &C) {
    Int32s += C.getBitWidth() == 32;
    Int64s += C.getBitWidth() == 64;
    Zeros += C.isZero();
    Ones += C.isOne();
  }

  void add(const BasicBlock &Block) {
    int64_t Length = 0, Phis = 0, Inputs = 0;
    for (const Instruction &I : Block) {
      ++Length;
      add(I);
      if (const auto *Phi = dyn_cast<PHINode>(&I)) {
        ++Phis;
        Inputs += Phi->getNumIncomingValues();
      }
    }
    unsigned Out = succ_size(&Block);
    ++Blocks;
    ++ByDegree[std::min<unsigned>(pred_size(&Block), 3)][std::min(Out, 3u)];
    ++ByPhis[(Phis > 0) + (Phis > 3)];
    ++ByPhiInputs[(Inputs > 0) + (Inputs > 5)];
    ++ByLength[(Length >= 15) + (Length > 500)];
    Instructions += Length;
    PhiInputs += Inputs;
    Edges += Out;
    // One opcode up to LLVM 22, and two with this name since.
    bool IsBranch = StringRef(Block.getTerminator()->getOpcodeName()) == "br";
    Branches += IsBranch;
    Jumps += IsBranch && Out == 1;
    if (Out > 1)
      for (const BasicBlock *Next : successors(&Block))
        CriticalEdges += Next->hasNPredecessorsOrMore(2);
  }

  int64_t withPredecessors(unsigned N) const {
    return ByDegree[N][0] + ByDegree[N][1] + ByDegree[N][2] + ByDegree[N][3];
  }

  int64_t withSuccessors(unsigned N) const {
    return ByDegree[0][N] + ByDegree[1][N] + ByDegree[2][N] + ByDegree[3][N];
  }
};

} // namespace

Counts countAutophase(const Module &M) {
  Tally T;
  for (const Function &F : M)
    for (const BasicBlock &Block : F)
      T.add(Block);
  using I = Instruction;
  const int64_t *Op = T.Opcodes;
  int64_t Memory = Op[I::GetElementPtr] + Op[I::Load] + Op[I::Store] +
                   Op[I::Call] + Op[I::Invoke] + Op[I::Alloca];
  // clang-format off
  return {
      T.ByPhiInputs[2], T.ByPhiInputs[1],
      T.withPredecessors(1), T.ByDegree[1][1], T.ByDegree[1][2],
      T.withSuccessors(1),
      T.withPredecessors(2), T.ByDegree[2][1], T.ByDegree[2][2],
      T.withSuccessors(2), T.withPredecessors(3),
      T.ByPhis[1], T.ByPhis[2], T.ByPhis[0], T.ByPhis[1] + T.ByPhis[2],
      T.Branches, T.IntegerCalls, T.CriticalEdges, T.Edges,
      T.Int32s, T.Int64s, T.Zeros, T.Ones, T.Jumps, T.BinaryWithConstant,
      Op[I::AShr], Op[I::Add], Op[I::Alloca], Op[I::And],
      T.ByLength[1], T.ByLength[0],
      Op[I::BitCast], T.Branches, Op[I::Call], Op[I::GetElementPtr], Op[I::ICmp],
      Op[I::LShr], Op[I::Load], Op[I::Mul], Op[I::Or], Op[I::PHI], Op[I::Ret],
      Op[I::SExt], Op[I::Select], Op[I::Shl], Op[I::Store], Op[I::Sub],
      Op[I::Trunc], Op[I::Xor], Op[I::ZExt],
      T.Blocks, T.Instructions, Memory, static_cast<int64_t>(M.size()),
      T.PhiInputs, T.Unary};
  // clang-format on
}

} // namespace compiler_opt
