#include "FunctionFeatures.h"
#include "BuildContext.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Stored policies bind to these names, so a meaning never changes. None may
// depend on debug information, or on the order of a use list.
// clang-format off
#define FUNCTION_FIELDS(M)                                                     \
  M(instructions) M(inline_assembly)                                            \
  M(blocks) M(largest_block) M(arguments) M(returns_value)                     \
  M(calls) M(call_arguments) M(constant_arguments) M(long_calls)               \
  M(invokes) M(noreturn_calls) M(tail_calls) M(memory_intrinsics)              \
  M(loads) M(stores) M(constant_stores) M(adjacent_stores) M(branches)         \
  M(switches) M(switch_cases) M(selects) M(comparisons) M(casts)               \
  M(narrow_values) M(wide_values) M(float_operations) M(bit_operations)        \
  M(vector_operations) M(vector_accesses) M(multiplications)                   \
  M(allocas) M(stack_bytes) M(stack_uses)                                      \
  M(phis) M(phi_inputs) M(constant_phi_inputs) M(returned_phi_inputs)          \
  M(critical_edges) M(backward_edges) /* in the order of the blocks */         \
  M(loops) M(loop_depth) M(loop_instructions) M(loop_calls) M(loop_phis)       \
  M(loop_indexing) M(loop_globals) M(loops_tested_first)                       \
  M(offsets) M(large_offsets) M(indexing)                                      \
  M(far_offsets)       /* constant offsets that another block uses */          \
  M(far_values)        /* any value that another block uses */                 \
  M(sinkable_values)   /* those that only one other block uses */              \
  M(far_comparisons)                                                           \
  M(globals) M(repeated_globals) M(large_constants) M(repeated_constants)      \
  M(repeated_operations) /* as far as opcode and operands tell */              \
  M(twin_successors)   /* branches whose arms begin alike */                   \
  M(entry_calls) M(entry_exits) /* an edge from the entry to a return */
// clang-format on

struct Counts {
#define DECLARE(Name) int64_t Name = 0;
  FUNCTION_FIELDS(DECLARE)
#undef DECLARE
};

class Counter {
public:
  explicit Counter(Function &F) : Dominators(F), Loops(Dominators) {
    C.arguments = F.arg_size();
    C.returns_value = !F.getReturnType()->isVoidTy();
    for (const Loop *L : Loops.getLoopsInPreorder()) {
      ++C.loops;
      C.loop_depth = std::max<int64_t>(C.loop_depth, L->getLoopDepth());
      C.loops_tested_first += !L->isRotatedForm();
    }
    for (const BasicBlock &Block : F)
      countBlock(Block);
  }

  Counts C;

private:
  void countBlock(const BasicBlock &Block) {
    ++C.blocks;
    Seen.insert(&Block);
    bool InLoop = Loops.getLoopFor(&Block);
    int64_t Before = C.instructions;
    const Value *LastStored = nullptr;
    for (const Instruction &I : Block) {
      if (I.isDebugOrPseudoInst() || I.isLifetimeStartOrEnd())
        continue;
      countKind(I, InLoop);
      countOperands(I, InLoop);
      countUsers(I);
      if (const auto *Store = dyn_cast<StoreInst>(&I)) {
        const Value *Base =
            Store->getPointerOperand()->stripInBoundsConstantOffsets();
        C.adjacent_stores += Base == std::exchange(LastStored, Base);
      }
    }
    C.largest_block = std::max(C.largest_block, C.instructions - Before);
    bool Forks = succ_size(&Block) > 1;
    for (const BasicBlock *Next : successors(&Block)) {
      C.backward_edges += Seen.contains(Next);
      C.critical_edges += Forks && Next->hasNPredecessorsOrMore(2);
      C.entry_exits +=
          Block.isEntryBlock() && isa<ReturnInst>(Next->getTerminator());
    }
    if (const Instruction *End = Block.getTerminator();
        End->getNumSuccessors() == 2)
      C.twin_successors +=
          End->getSuccessor(0)->getFirstNonPHIOrDbg()->getOpcode() ==
          End->getSuccessor(1)->getFirstNonPHIOrDbg()->getOpcode();
  }

  void countKind(const Instruction &I, bool InLoop) {
    ++C.instructions;
    C.loop_instructions += InLoop;
    C.loads += isa<LoadInst>(I);
    C.selects += isa<SelectInst>(I);
    C.comparisons += isa<CmpInst>(I);
    C.casts += isa<CastInst>(I);
    C.memory_intrinsics += isa<MemIntrinsic>(I);
    C.bit_operations += I.isBitwiseLogicOp() || I.isShift();
    C.multiplications += I.getOpcode() == Instruction::Mul || I.isIntDivRem();
    const auto *Store = dyn_cast<StoreInst>(&I);
    Type *T = (Store ? Store->getValueOperand() : &I)->getType();
    C.float_operations += T->isFPOrFPVectorTy();
    C.vector_operations += T->isVectorTy();
    C.vector_accesses += T->isVectorTy() && isa<LoadInst, StoreInst>(I);
    C.narrow_values += T->isIntegerTy(8) || T->isIntegerTy(16);
    C.wide_values += T->isIntegerTy(64);
    const DataLayout &Layout = I.getModule()->getDataLayout();
    if (Store) {
      ++C.stores;
      C.constant_stores += isa<Constant>(Store->getValueOperand());
    } else if (const auto *Call = dyn_cast<CallBase>(&I);
               Call && !isa<IntrinsicInst>(Call)) {
      ++C.calls;
      C.inline_assembly += Call->isInlineAsm();
      C.loop_calls += InLoop;
      C.entry_calls += I.getParent()->isEntryBlock();
      C.call_arguments += Call->arg_size();
      C.constant_arguments += count_if(
          Call->args(), [](const Use &A) { return isa<Constant>(A.get()); });
      C.long_calls += Call->arg_size() > 4;
      C.invokes += isa<InvokeInst>(Call);
      C.noreturn_calls += Call->doesNotReturn();
      C.tail_calls += Call->isTailCall();
    } else if (const auto *Slot = dyn_cast<AllocaInst>(&I)) {
      ++C.allocas;
      if (std::optional<TypeSize> Size = Slot->getAllocationSize(Layout))
        C.stack_bytes += Size->getKnownMinValue();
    } else if (const auto *Phi = dyn_cast<PHINode>(&I)) {
      ++C.phis;
      C.loop_phis += Loops.isLoopHeader(I.getParent());
      C.phi_inputs += Phi->getNumIncomingValues();
      C.constant_phi_inputs +=
          count_if(Phi->incoming_values(),
                   [](const Use &V) { return isa<Constant>(V.get()); });
      if (isa<ReturnInst>(I.getParent()->getTerminator()))
        C.returned_phi_inputs += Phi->getNumIncomingValues();
    } else if (const auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
      APInt Offset(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
      bool IsConstant = Address->accumulateConstantOffset(Layout, Offset);
      ++(IsConstant ? C.offsets : C.indexing);
      C.large_offsets += IsConstant && !Offset.isSignedIntN(8);
      C.loop_indexing += !IsConstant && InLoop;
    } else if (const auto *Switch = dyn_cast<SwitchInst>(&I)) {
      ++C.switches;
      C.switch_cases += Switch->getNumCases();
    } else if (I.isTerminator()) {
      C.branches += I.getNumSuccessors() > 1;
    }
  }

  void countOperands(const Instruction &I, bool InLoop) {
    const auto *Call = dyn_cast<CallBase>(&I);
    for (const Value *Operand : Call ? Call->args() : I.operands()) {
      const auto *Number = dyn_cast<ConstantInt>(Operand);
      if (isa<GlobalValue, ConstantExpr>(Operand)) {
        ++C.globals;
        C.loop_globals += InLoop;
        C.repeated_globals += !Seen.insert(Operand).second;
      } else if (Number && !isa<GetElementPtrInst, SwitchInst>(I)) {
        C.large_constants += !Number->getValue().isSignedIntN(8);
        C.repeated_constants += !Seen.insert(Operand).second;
      } else if (Operand->getType()->isPointerTy()) {
        C.stack_uses += isa<AllocaInst>(Operand->stripInBoundsOffsets());
      }
    }
    if (isa<LoadInst, CastInst, BinaryOperator, GetElementPtrInst>(I))
      C.repeated_operations +=
          !Operations
               .insert({I.getOpcode(), I.getOperand(0),
                        I.getOperand(I.getNumOperands() - 1)})
               .second;
  }

  void countUsers(const Instruction &I) {
    SmallPtrSet<const BasicBlock *, 4> Places;
    for (const User *U : I.users())
      Places.insert(cast<Instruction>(U)->getParent());
    bool IsUsedHere = Places.erase(I.getParent());
    if (Places.empty() || isa<AllocaInst>(I))
      return;
    ++C.far_values;
    const auto *Address = dyn_cast<GetElementPtrInst>(&I);
    C.far_offsets += Address && Address->hasAllConstantIndices();
    C.far_comparisons += isa<CmpInst>(I);
    C.sinkable_values += !IsUsedHere && Places.size() == 1 &&
                         !isa<PHINode>(I) && !I.mayHaveSideEffects();
  }

  DominatorTree Dominators;
  LoopInfo Loops;
  SmallPtrSet<const Value *, 32> Seen;
  DenseSet<std::tuple<unsigned, const Value *, const Value *>> Operations;
};

} // namespace

const std::vector<std::string> &functionFeatureNames() {
  static const std::vector<std::string> Names = [] {
    std::vector<std::string> Names;
#define APPEND(Name) Names.push_back(#Name);
    FUNCTION_FIELDS(APPEND)
#undef APPEND
    appendBuildContextNames(Names);
#define APPEND(Name) Names.push_back(#Name);
    CALL_FIELDS(APPEND)
#undef APPEND
    return Names;
  }();
  return Names;
}

std::vector<int64_t> functionFeatures(Function &F) {
  Counts C = Counter(F).C;
  std::vector<int64_t> Values;
#define APPEND(Name) Values.push_back(C.Name);
  FUNCTION_FIELDS(APPEND)
#undef APPEND
  appendBuildContext(F, Values);
  Values.resize(functionFeatureNames().size());
  return Values;
}

void setCallFeatures(const CallFeatures &Calls,
                     std::vector<int64_t> &Features) {
  auto Next = Features.end() - sizeof(Calls) / sizeof(int64_t);
#define SET(Name) *Next++ = Calls.Name;
  CALL_FIELDS(SET)
#undef SET
}

} // namespace compiler_opt
