// Estimates what the machine outliner will take out of a function.
//
// The outliner is off in trials, since it makes each function's size depend on
// all the others. But a choice that saves two bytes and breaks a sequence that
// stands elsewhere too is a loss. So the first round of trials shows which
// sequences of instructions the module repeats, and a function is credited with
// those that it still has.

#ifndef COMPILER_OPT_REPEATS_H
#define COMPILER_OPT_REPEATS_H

#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

/// Returns a word for each instruction that could be outlined.
std::vector<uint64_t> listOutlinable(const llvm::MachineModuleInfo &MMI,
                                     llvm::MachineFunction &MF);

class Repeats {
public:
  /// A function's key, and what `listOutlinable` gave for it.
  using Listing = std::pair<uint64_t, llvm::ArrayRef<uint64_t>>;

  Repeats() = default;
  explicit Repeats(llvm::ArrayRef<Listing> Functions);
  explicit Repeats(std::vector<uint64_t> Table) : Table(std::move(Table)) {}

  /// `Function` stands in place of the one that had its key.
  unsigned outlinedBytes(Listing Function, const llvm::Triple &Target) const;

  /// Sorted hashes, whose low bits hold a count: of each repeated sequence, and
  /// of that sequence in each function.
  llvm::ArrayRef<uint64_t> table() const { return Table; }

private:
  unsigned count(uint64_t Hash) const;

  std::vector<uint64_t> Table;
};

} // namespace compiler_opt

#endif
