// The policy's network. It mirrors policy/scaling.py and policy/network.py.

#ifndef COMPILER_OPT_NETWORK_H
#define COMPILER_OPT_NETWORK_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include <vector>

namespace compiler_opt {

struct Network {
  enum class Scaling { Linear, Log, Quantile };
  using Activations = llvm::SmallVector<float, 320>;
  struct Layer {
    /// Row-major, one row per input.
    std::vector<float> Kernel;
    std::vector<float> Bias;
  };

  std::vector<llvm::StringRef> Features, Actions;
  Scaling Kind = Scaling::Linear;
  /// Row-major, one row per feature.
  std::vector<float> Table;
  std::vector<Layer> Layers;

  /// Returns where each of its inputs is among `Offered`. To lack one is fatal.
  std::vector<size_t> columnsIn(llvm::ArrayRef<std::string> Offered) const;
  /// Returns 0 if it has no such action.
  size_t outputOf(llvm::StringRef Action) const;

  Activations logits(llvm::ArrayRef<float> Inputs) const;
  /// Returns the logit of the second action less that of the first.
  float margin(llvm::ArrayRef<float> Inputs) const;
};

} // namespace compiler_opt

#endif
