// A function's IR as the instruction selector is about to get it, and the sites
// in it. No pass that follows would undo them.

#ifndef COMPILER_OPT_IRCODE_H
#define COMPILER_OPT_IRCODE_H

#include "RewriteSite.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ValueMap.h"
#include "llvm/TargetParser/Triple.h"
#include <map>

namespace compiler_opt {

class IRCode : public Rewritable {
public:
  /// A load or a store, at a constant distance from some address.
  struct Access {
    llvm::Instruction *I;
    int64_t Offset, Bytes;
  };
  /// In the order of the function.
  using Accesses = llvm::SmallVector<Access, 4>;

  explicit IRCode(llvm::Function &F);
  Flow describe() override;
  void listSites(unsigned Anchor, std::vector<RewriteSite> &Sites) override;
  void noteChange() override { Known.reset(); }
  unsigned identity(unsigned Anchor) override { return Identities[Anchor]; }

  /// Returns its number in the last description, or else `Otherwise`.
  unsigned numberOf(const llvm::Value *V, unsigned Otherwise) const;
  /// Adds a site under the instruction that is being listed.
  RewriteSite &add(Rewrite Kind, const llvm::Value *Target,
                   const llvm::Value *Value);

  llvm::DominatorTree &dominators() { return facts().Dominators; }
  const llvm::Loop *loopOf(const llvm::BasicBlock *Block) {
    return facts().Loops.getLoopFor(Block);
  }
  /// Returns the blocks whose first successor is `Next`, or that have none.
  llvm::ArrayRef<llvm::BasicBlock *> blocksBefore(llvm::BasicBlock *Next) {
    return facts().ByFirstSuccessor[Next];
  }
  const Accesses &accessesFrom(const llvm::Value *Base) {
    return facts().ByBase[Base];
  }

  llvm::Function &F;
  const llvm::Triple Target;

private:
  struct Facts {
    explicit Facts(llvm::Function &F);
    llvm::DominatorTree Dominators;
    llvm::LoopInfo Loops;
    std::map<llvm::BasicBlock *, std::vector<llvm::BasicBlock *>>
        ByFirstSuccessor;
    std::map<const llvm::Value *, Accesses> ByBase;
    llvm::SmallPtrSet<const llvm::Loop *, 2> DispatchLoops;
  };
  Facts &facts() { return Known ? *Known : Known.emplace(F); }

  std::optional<Facts> Known;
  std::vector<llvm::WeakVH> Numbered;
  llvm::ValueMap<const llvm::Value *, unsigned> Numbers, FirstNumbers;
  std::vector<unsigned> Identities;
  unsigned NumSeen = 0;
  std::vector<RewriteSite> *Listing = nullptr;
  unsigned Listed = 0;
};

/// Returns the address from which the instruction selector will reach a load's
/// or a store's, and adds the distance to `Offset`.
llvm::Value *baseOf(llvm::Instruction &Access, int64_t &Offset);

void listBranchSites(IRCode &Code, llvm::BranchInst &Branch);
void listSwitchSites(IRCode &Code, llvm::SwitchInst &Switch);
void listCopiesOfBlock(IRCode &Code, llvm::Instruction &Terminator);
void listSharedTails(IRCode &Code, llvm::Instruction &Terminator);
void listOrdinaryCalls(IRCode &Code, llvm::CallInst &Call);
void listNewBases(IRCode &Code, llvm::Instruction &Access);

} // namespace compiler_opt

#endif
