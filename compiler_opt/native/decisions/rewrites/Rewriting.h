// What the engine needs to know of rewrites. A choice is a list of steps:
// "learned" makes those that the network expects to save bytes, and "N:SEED"
// gives about N of its close calls the other answer.

#ifndef COMPILER_OPT_REWRITING_H
#define COMPILER_OPT_REWRITING_H

#include "llvm/IR/Function.h"

namespace compiler_opt {

inline constexpr char RewriteKind[] = "rewrite", LearnedRewrites[] = "learned";

/// The one answer that a trial reversed, for a network to learn from.
struct Sample {
  llvm::StringRef Action;
  std::vector<float> Features;
  bool IsMade = false;
  /// How many sites it was drawn from.
  size_t NumSites = 0;
};

/// Sites are listed once in IR, and once in machine code.
inline constexpr unsigned NumRewriteStages = 2;

/// Returns a step that reverses only the site of that rank in a random order.
std::string samplingStep(unsigned Stage, size_t Rank, uint64_t Seed);
/// Returns what such a step did in the function just generated on this
/// thread.
Sample takeSample(const llvm::Function &F);

} // namespace compiler_opt

#endif
