#include "ArgumentFlow.h"
#include "Safety.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_opt {
namespace {

bool becomesCall(const Instruction &I) {
  if (const auto *Copy = dyn_cast<MemIntrinsic>(&I)) {
    constexpr uint64_t MostCopiedInline = 32;
    const auto *Bytes = dyn_cast<ConstantInt>(Copy->getLength());
    return !Bytes || Bytes->getValue().ugt(MostCopiedInline);
  }
  const auto *Call = dyn_cast<CallBase>(&I);
  return Call && !isa<IntrinsicInst>(I) && !Call->isInlineAsm();
}

/// Returns the instruction before which each block last needs V, or null if
/// it does to its end.
DenseMap<const BasicBlock *, const Instruction *> findLastUses(const Value &V) {
  DenseMap<const BasicBlock *, const Instruction *> Last;
  const auto *Source = dyn_cast<Instruction>(&V);
  SmallPtrSet<const BasicBlock *, 16> Entered;
  SmallVector<const BasicBlock *> Pending;
  auto NeedIn = [&](const BasicBlock *Block, const Instruction *Until) {
    auto [Entry, IsNew] = Last.try_emplace(Block, Until);
    if (!Until || (Entry->second && Entry->second->comesBefore(Until)))
      Entry->second = Until;
    if ((!Source || Source->getParent() != Block) &&
        Entered.insert(Block).second)
      Pending.push_back(Block);
  };
  for (const Use &U : V.uses()) {
    const auto *User = cast<Instruction>(U.getUser());
    if (const auto *Phi = dyn_cast<PHINode>(User))
      NeedIn(Phi->getIncomingBlock(U), nullptr);
    else
      NeedIn(User->getParent(), User);
  }
  while (!Pending.empty())
    for (const BasicBlock *Before : predecessors(Pending.pop_back_val()))
      NeedIn(Before, nullptr);
  return Last;
}

} // namespace

ArgumentFlow::ArgumentFlow(const Function &F)
    : Instructions(F.getInstructionCount()) {
  DenseMap<const Value *, unsigned> Indices;
  std::vector<const Value *> Sources;
  auto IndexOf = [&](const Value *V) {
    // Constants and the addresses of locals are made anew for each call.
    bool IsMade = !isa<Argument, Instruction>(V) || isa<AllocaInst>(V);
    unsigned Index = IsMade
                         ? Values.size()
                         : Indices.try_emplace(V, Values.size()).first->second;
    if (Index == Values.size()) {
      Values.push_back({isa<CallBase>(V)});
      Sources.push_back(IsMade ? nullptr : V);
    }
    return Index;
  };
  for (const Argument &Parameter : F.args())
    IndexOf(&Parameter);
  DenseMap<const BasicBlock *,
           SmallVector<std::pair<const Instruction *, unsigned>>>
      CallsIn;
  for (const Instruction &I : instructions(F)) {
    if (!becomesCall(I))
      continue;
    const auto &Site = cast<CallBase>(I);
    CallsIn[I.getParent()].push_back({&I, Calls.size()});
    Calls.push_back({&Site,
                     Site.getCalledFunction(),
                     Site.isTailCall() && isInTailPosition(Site),
                     {},
                     {}});
    for (const Value *Given : Site.args())
      Calls.back().Arguments.push_back(IndexOf(Given));
  }
  for (auto [Index, V] : enumerate(Sources)) {
    if (!V)
      continue;
    const auto *Source = dyn_cast<Instruction>(V);
    for (auto [Block, Until] : findLastUses(*V))
      if (auto Own = CallsIn.find(Block); Own != CallsIn.end())
        for (auto [Site, Number] : Own->second)
          if ((!Source || Source->getParent() != Block ||
               Source->comesBefore(Site)) &&
              (!Until || Site->comesBefore(Until)) && !Calls[Number].IsTail) {
            Calls[Number].KeptAcross.push_back(Index);
            Values[Index].IsKept = true;
          }
  }
}

} // namespace compiler_opt
