// A site is one place where code could be written another way that computes the
// same. Whether that is smaller depends on what the rest of the code generator
// makes of it, which is left for a network to foresee.

#ifndef COMPILER_OPT_REWRITESITE_H
#define COMPILER_OPT_REWRITESITE_H

#include "Flow.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/Function.h"
#include <functional>

namespace compiler_opt {

// Stored policies bind to the names in both lists, so a meaning never changes.
// clang-format off
#define REWRITES(M)                                                            \
  /* Of IR. */                                                                 \
  M(duplicate) M(merge_tails) M(compare_in_turn)                  \
  M(join_conditions) M(split_conditions) M(use_known_value) M(rebase)          \
  M(call_and_return)                            \
  /* Of machine code. */                                                       \
  M(repeat_everywhere) M(repeat_here) M(repeat_onward) M(sink) M(hoist)        \
  M(reuse) M(share)                                                            \
  /* The parts of a pin: in the function that takes it, and in a caller. */    \
  M(take_pin) M(pass_pin)

#define SITE_DETAILS(M)                                                        \
  M(variant)                                                                   \
  M(members)      /* the blocks, accesses or uses that it changes */           \
  M(others)       /* those of the same sort that it leaves */                  \
  M(added) M(removed) /* instructions */                                       \
  M(phis) M(constants) M(globals) M(calls) M(accesses) M(arguments)            \
  M(folded)       /* instructions that become constant */                      \
  M(blocks) M(fixed_uses) M(phi_uses) M(span) M(bytes)                         \
  /* Of a pin: what PinChoice.cpp counts that it adds. */                      \
  M(copies) M(evictions) M(saves) M(returns) M(frames)                         \
  /* The calls that pin this value, that pin another, and another across it. */\
  M(same_pins) M(other_pins) M(crossed_pins)                                   \
  M(has_pin) M(is_pin) M(is_kept) M(is_parameter) M(is_result)
// clang-format on

enum class Rewrite {
#define DECLARE(Name) Name,
  REWRITES(DECLARE)
#undef DECLARE
};

llvm::ArrayRef<llvm::StringRef> rewriteNames();

struct RewriteSite {
  Rewrite Kind;
  /// The operation that it is listed under, where code goes to, and the value
  /// whose life it changes most.
  unsigned Anchor, Target, Value;
  /// With `Kind`, `variant` tells it from the anchor's other sites.
#define DECLARE(Name) int64_t Name = 0;
  SITE_DETAILS(DECLARE)
#undef DECLARE
  /// It must be called before any other change to the function.
  std::function<void()> Apply;
};

/// A function, at one of the two stages that have sites.
class Rewritable {
public:
  virtual ~Rewritable() = default;
  /// Numbers the operations anew.
  virtual Flow describe() = 0;
  /// Adds the sites that an operation has as the function now stands.
  virtual void listSites(unsigned Anchor, std::vector<RewriteSite> &Sites) = 0;
  virtual void noteChange() = 0;
  /// Returns a number that an anchor keeps from one numbering to the next.
  virtual unsigned identity(unsigned Anchor) = 0;
};

const std::vector<std::string> &siteFeatureNames();

/// Works out the features of one function's sites.
class SiteDescriber {
public:
  SiteDescriber(const llvm::Function &F, const Flow &Code, unsigned Round);
  std::vector<float> features(const RewriteSite &S) const;

private:
  const Flow &Code;
  std::vector<float> OfFunction;
};

} // namespace compiler_opt

#endif
