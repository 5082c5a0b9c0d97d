// Asks the policy's network what a site would do to its function's size.

#ifndef COMPILER_OPT_FORESIGHT_H
#define COMPILER_OPT_FORESIGHT_H

#include "Network.h"
#include "RewriteSite.h"

namespace compiler_opt {

/// The bytes that it is expected to save where it pays, and to cost where it
/// does not.
struct Prospect {
  float Gain = 1, Loss = 1;
  /// Above zero, it is worth making with no trial.
  float net() const;
};

class Foresight {
public:
  /// A network with no layers knows nothing.
  explicit Foresight(const Network &Net);
  bool knows(Rewrite Kind) const { return Outputs[size_t(Kind)].first; }
  Prospect of(const RewriteSite &S, const SiteDescriber &Describer) const;

private:
  const Network &Net;
  std::vector<size_t> Columns;
  /// Each rewrite's gain and loss.
  std::vector<std::pair<size_t, size_t>> Outputs;
};

} // namespace compiler_opt

#endif
