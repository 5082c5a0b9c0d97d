// A function's machine code before registers are given out, and where in it a
// value could be computed.

#ifndef COMPILER_OPT_MACHINEVALUES_H
#define COMPILER_OPT_MACHINEVALUES_H

#include "RewriteSite.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineLoopInfo.h"

namespace compiler_opt {

class MachineValues : public Rewritable {
public:
  /// Before an instruction, or at the end of a block.
  struct Point {
    llvm::MachineBasicBlock *Block;
    llvm::MachineBasicBlock::iterator At;
  };
  /// An instruction, after those that compute operands for it alone.
  using Chain = llvm::SmallVector<llvm::MachineInstr *, 2>;
  using Uses = llvm::SmallVector<llvm::MachineOperand *, 8>;

  explicit MachineValues(llvm::MachineFunction &MF);
  Flow describe() override;
  void listSites(unsigned Anchor, std::vector<RewriteSite> &Sites) override;
  void noteChange() override { Order.clear(); }
  unsigned identity(unsigned Anchor) override { return Results[Anchor].id(); }

  /// Adds a site under the instruction that is being listed.
  RewriteSite &add(Rewrite Kind, Point Target, const llvm::MachineInstr *Value);

  /// Returns the general register that MI computes from its operands and from
  /// memory, if it does nothing else.
  llvm::Register resultOf(const llvm::MachineInstr &MI) const;
  /// Whether that has the same value wherever it is computed.
  bool isPure(const llvm::MachineInstr &MI) const;
  /// Returns the pure instructions that compute the same as MI, in order.
  llvm::ArrayRef<llvm::MachineInstr *> twinsOf(llvm::MachineInstr &MI);

  /// In the order of the function.
  Uses usesOf(llvm::Register Value);
  Point placeOf(llvm::MachineOperand &Use);
  /// Returns the last point from which a value reaches every successor.
  Point endOf(llvm::MachineBasicBlock &Block) const;
  /// Returns the last point that comes before all of these on every path.
  Point before(llvm::ArrayRef<Point> All);
  bool dominates(llvm::MachineInstr &MI, Point P);
  unsigned positionOf(Point P);
  /// Returns the last point up to `Latest` in its block where the chain has its
  /// operands and overwrites no flags that are needed.
  std::optional<Point> settle(const Chain &Moved, Point Latest);
  /// Whether code from one block would run more often in a loop with no call.
  bool entersTightLoop(const llvm::MachineBasicBlock &From,
                       const llvm::MachineBasicBlock &To) const;

  llvm::MachineFunction &MF;
  llvm::MachineRegisterInfo &MRI;
  llvm::MachineDominatorTree Dominators;

private:
  void findOrder();

  llvm::MachineLoopInfo Loops;
  llvm::SmallPtrSet<const llvm::MachineLoop *, 8> LoopsWithCalls;
  llvm::BitVector General;
  /// Of instructions and of the ends of blocks, as the function now stands.
  llvm::DenseMap<const void *, unsigned> Order;
  llvm::DenseMap<llvm::MachineInstr *,
                 llvm::SmallVector<llvm::MachineInstr *, 1>,
                 llvm::MachineInstrExpressionTrait>
      Twins;
  /// Each operation's result when the function was described.
  std::vector<llvm::Register> Results;
  std::vector<RewriteSite> *Listing = nullptr;
  unsigned Listed = 0;
};

void listMotions(MachineValues &Code, llvm::MachineInstr &MI);

} // namespace compiler_opt

#endif
