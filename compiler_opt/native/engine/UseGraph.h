// Which candidates the code of others names, and so which a link would keep.

#ifndef COMPILER_OPT_USEGRAPH_H
#define COMPILER_OPT_USEGRAPH_H

#include "Engine.h"
#include <set>

namespace compiler_opt {

class UseGraph {
public:
  /// The candidates lie in one vector, so this has the module's order.
  using CandidateSet = std::set<Candidate *>;

  explicit UseGraph(Engine &E);

  const CandidateSet &usersOf(Candidate &C) { return Users[&C]; }
  /// Whether C stays, whatever the candidates' code names.
  bool isPinned(const Candidate &C) const { return Pinned.contains(&C); }
  bool isLive(const Candidate &C) const { return Live.contains(&C); }

  /// Returns what adopting these would save, with the functions that would go.
  /// Returns nothing if one is not allowed, or names a function that has gone.
  std::optional<int64_t> savingOf(llvm::ArrayRef<Result> Results);
  void adopt(llvm::MutableArrayRef<Result> Results);

private:
  llvm::SmallVector<Candidate *> usedBy(const Result &User);
  void link(Candidate &C);
  void unlink(Candidate &C);
  void dropUnused(llvm::SmallVector<Candidate *> Suspects);

  Engine &E;
  llvm::DenseMap<const Candidate *, CandidateSet> Users;
  llvm::DenseSet<const Candidate *> Pinned, Live;
};

} // namespace compiler_opt

#endif
