#include "Ir2NativeFeatures.h"
#include "FunctionSummary.h"
#include "Keys.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Stored estimators bind to these names, so a meaning never changes.
// clang-format off
#define COUNT_FIELDS(M)                                                        \
  M(loops)                                                                     \
  M(loop_depth)                                                                \
  M(dominator_depth)                                                           \
  M(has_unwind_entry)                                                          \
  M(is_variadic)                                                               \
  M(is_leaf)                                                                   \
  M(has_frame)                                                                 \
  M(has_landing_pad)                                                           \
  M(jumps)                                                                     \
  M(removable_jumps)   /* to a block that nothing else leads to */             \
  M(phi_inputs)                                                                \
  M(unused_values)                                                             \
  M(lasting_values)    /* used after a call, or in another block */            \
  M(saved_values)      /* as many of them as fit in saved registers */         \
  M(private_accesses)  /* to stack slots that no call sees */                  \
  M(stack_accesses)                                                            \
  M(global_accesses)                                                           \
  M(constant_stores)                                                           \
  M(variable_indices)                                                          \
  M(far_offsets)       /* that do not fit in a byte */                         \
  M(wide_integers)     /* likewise */                                          \
  M(float_constants)                                                           \
  M(constant_arguments)                                                        \
  M(slot_arguments)                                                            \
  M(spilled_arguments) /* beyond the sixth */                                  \
  M(tail_calls)

#define PAIR_KINDS(M)                                                         \
  M(start) M(load) M(store) M(address) M(integer) M(real) M(convert)           \
  M(compare) M(merge) M(call) M(intrinsic) M(branch) M(other)
// clang-format on

enum class PairKind {
#define DECLARE(Name) Name,
  PAIR_KINDS(DECLARE)
#undef DECLARE
};
constexpr size_t NumPairKinds = size_t(PairKind::other) + 1;
constexpr int32_t ArgumentRegisters = 6, SavedRegisters = 6;

struct FeatureCounts {
#define DECLARE(Name) int32_t Name = 0;
  COUNT_FIELDS(DECLARE)
#undef DECLARE
  int32_t Opcodes[Instruction::OtherOpsEnd] = {};
  /// How often one kind of instruction follows another in a block.
  int32_t Pairs[NumPairKinds][NumPairKinds] = {};
};

PairKind pairKindOf(const Instruction &I) {
  if (isa<CallBase>(I))
    return isa<IntrinsicInst>(I) ? PairKind::intrinsic : PairKind::call;
  if (isa<BinaryOperator, UnaryOperator>(I))
    return I.getType()->isFPOrFPVectorTy() ? PairKind::real : PairKind::integer;
  return isa<LoadInst>(I)              ? PairKind::load
         : isa<StoreInst>(I)           ? PairKind::store
         : isa<GetElementPtrInst>(I)   ? PairKind::address
         : isa<CastInst>(I)            ? PairKind::convert
         : isa<CmpInst>(I)             ? PairKind::compare
         : isa<PHINode, SelectInst>(I) ? PairKind::merge
         : I.isTerminator()            ? PairKind::branch
                                       : PairKind::other;
}

class FeatureCounter {
public:
  FeatureCounts count(Function &F) {
    for (const BasicBlock &Block : F)
      countBlock(Block);
    S.has_unwind_entry = F.needsUnwindTableEntry();
    S.is_variadic = F.isVarArg();
    S.lasting_values = Lasting.size();
    S.saved_values = std::min(S.lasting_values, SavedRegisters);
    S.is_leaf = !Calls;
    S.has_frame |= Calls > S.tail_calls;
    if (F.size() > 1)
      countControlFlow(F);
    return S;
  }

private:
  void countBlock(const BasicBlock &Block) {
    PairKind Previous = PairKind::start;
    Stretch += !Block.isEntryBlock();
    for (const Instruction &I : Block) {
      if (I.isDebugOrPseudoInst() || I.isLifetimeStartOrEnd())
        continue;
      PairKind Kind = pairKindOf(I);
      ++S.Opcodes[I.getOpcode()];
      ++S.Pairs[size_t(Previous)][size_t(Kind)];
      Previous = Kind;
      countOperands(I);
      countRole(I);
      if (Kind == PairKind::call)
        countCall(cast<CallBase>(I));
      DefinedIn[&I] = Stretch;
    }
  }

  void countOperands(const Instruction &I) {
    for (const Value *V : I.operands()) {
      if (const auto *Number = dyn_cast<ConstantInt>(V))
        S.wide_integers += !Number->getValue().isSignedIntN(8);
      S.float_constants += isa<ConstantFP>(V);
      if (isa<Argument, Instruction>(V) && !isa<AllocaInst>(V) &&
          DefinedIn.lookup(V) != Stretch)
        Lasting.insert(V);
    }
  }

  void countRole(const Instruction &I) {
    S.unused_values +=
        I.use_empty() && !I.isTerminator() && !I.mayHaveSideEffects();
    S.has_landing_pad |= I.isEHPad();
    if (const auto *Phi = dyn_cast<PHINode>(&I))
      S.phi_inputs += Phi->getNumIncomingValues();
    if (I.isTerminator() && I.getNumSuccessors() == 1)
      ++(I.getSuccessor(0)->getSinglePredecessor() ? S.removable_jumps
                                                   : S.jumps);
    if (const auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
      const DataLayout &Layout = I.getModule()->getDataLayout();
      APInt Offset(Layout.getIndexTypeSizeInBits(I.getType()), 0);
      if (!Address->accumulateConstantOffset(Layout, Offset))
        ++S.variable_indices;
      else
        S.far_offsets += !Offset.isSignedIntN(8);
    }
    if (const Value *Pointer = getLoadStorePointerOperand(&I)) {
      const Value *Base = Pointer->stripInBoundsConstantOffsets();
      S.global_accesses += isa<GlobalValue>(Base);
      S.constant_stores += isa<StoreInst>(I) && isa<Constant>(I.getOperand(0));
      if (isa<AllocaInst>(Base))
        ++(isPrivate(*Base) ? S.private_accesses : S.stack_accesses);
    }
  }

  void countCall(const CallBase &Call) {
    ++Calls;
    ++Stretch;
    for (const Value *V : Call.args()) {
      S.constant_arguments += isa<ConstantData>(V);
      S.slot_arguments += isa<AllocaInst>(V->stripInBoundsConstantOffsets());
    }
    S.spilled_arguments +=
        std::max(0, int32_t(Call.arg_size()) - ArgumentRegisters);
    const Instruction *Next = Call.getNextNode();
    while (Next && Next->isDebugOrPseudoInst())
      Next = Next->getNextNode();
    S.tail_calls += isa_and_nonnull<ReturnInst>(Next);
  }

  /// Whether the passes that follow inlining can keep this slot in registers.
  bool isPrivate(const Value &Pointer) {
    if (auto Known = Private.find(&Pointer); Known != Private.end())
      return Known->second;
    // Unreachable code may define an address in terms of itself.
    Private[&Pointer] = false;
    bool Result = all_of(Pointer.users(), [&](const User *U) {
      if (const auto *Address = dyn_cast<GetElementPtrInst>(U))
        return Address->hasAllConstantIndices() && isPrivate(*Address);
      if (const auto *Store = dyn_cast<StoreInst>(U))
        return Store->getValueOperand() != &Pointer;
      return isa<LoadInst, IntrinsicInst>(U);
    });
    return Private[&Pointer] = Result;
  }

  void countControlFlow(Function &F) {
    // The pass manager's copies are stale while the inliner works on F.
    DominatorTree Dominators(F);
    LoopInfo Loops(Dominators);
    for (const BasicBlock &Block : F) {
      S.loops += Loops.isLoopHeader(&Block);
      S.loop_depth =
          std::max<int32_t>(S.loop_depth, Loops.getLoopDepth(&Block));
      if (const DomTreeNode *Node = Dominators.getNode(&Block))
        S.dominator_depth =
            std::max<int32_t>(S.dominator_depth, Node->getLevel());
    }
  }

  FeatureCounts S;
  int32_t Calls = 0;
  /// Numbers the runs of instructions that no call and no label interrupts.
  unsigned Stretch = 0;
  DenseMap<const Value *, unsigned> DefinedIn;
  SmallPtrSet<const Value *, 32> Lasting;
  DenseMap<const Value *, bool> Private;
};

std::vector<std::string> estimatorFeatureNames() {
  std::vector<std::string> Names;
#define NAME(Name) #Name,
  Names = {SUMMARY_FIELDS(NAME) COUNT_FIELDS(NAME)};
  const char *Kinds[] = {PAIR_KINDS(NAME)};
#undef NAME
#define HANDLE_INST(Number, Opcode, Class) Names.push_back("opcode_" #Opcode);
#include "llvm/IR/Instruction.def"
  for (const char *First : Kinds)
    for (const char *Second : drop_begin(Kinds))
      Names.push_back(std::string(First) + "_then_" + Second);
  return Names;
}

} // namespace

uint32_t logEstimatorFeatures(Function &F, FunctionAnalysisManager &FAM,
                              Log &Output) {
  static const std::vector<std::string> Names = estimatorFeatureNames();
  std::vector<int32_t> &Values = Output.table<int32_t>(tables::Ir2NativeRows);
  if (Values.empty())
    for (StringRef Name : Names)
      Output.addWord(tables::Ir2NativeFeatures, Name);
  FunctionSummary Summary = SummaryAnalysis().run(F, FAM);
  FeatureCounts S = FeatureCounter().count(F);
#define APPEND(Name) Values.push_back(Summary.Name);
  SUMMARY_FIELDS(APPEND)
#undef APPEND
#define APPEND(Name) Values.push_back(S.Name);
  COUNT_FIELDS(APPEND)
#undef APPEND
#define HANDLE_INST(Number, Opcode, Class) Values.push_back(S.Opcodes[Number]);
#include "llvm/IR/Instruction.def"
  for (const auto &Row : S.Pairs)
    append_range(Values, drop_begin(Row));

  // What one inlining leaves is what the next one finds, so rows often repeat.
  size_t Width = Names.size();
  auto Last = Values.end() - Width;
  if (Values.size() > Width && std::equal(Last - Width, Last, Last))
    Values.resize(Values.size() - Width);
  return Values.size() / Width - 1;
}

void logBodies(Module &M, FunctionAnalysisManager &FAM, Log &Output,
               StringRef Table) {
  auto &Bodies = Output.table<std::array<uint64_t, 2>>(Table);
  // A later inliner of the same compile does not start afresh.
  if (!Bodies.empty())
    return;
  for (Function &F : M)
    if (!F.isDeclarationForLinker())
      Bodies.push_back({functionKey(F), logEstimatorFeatures(F, FAM, Output)});
}

} // namespace compiler_opt
