// Settles each function's choices, from its own rules, the policy's network
// for functions, and the rules for every function.

#ifndef COMPILER_OPT_CHOICES_H
#define COMPILER_OPT_CHOICES_H

#include "Request.h"
#include <functional>

namespace compiler_opt {

/// By the kind of rule.
using Choices = llvm::StringMap<std::string>;

class Chooser {
public:
  /// Says whether this LLVM lacks a word of a kind of rule.
  using LackTest = std::function<bool(llvm::StringRef, llvm::StringRef)>;

  Chooser(const Request &R, LackTest Lacks);
  /// Also logs F's features and the network's choices, if the request asks.
  Choices choose(llvm::Function &F) const;

private:
  void addNetworkChoices(llvm::ArrayRef<int64_t> Features, Choices &C) const;

  const Request &R;
  LackTest Lacks;
  Network Net;
  /// Where each of the network's inputs is among the features.
  std::vector<size_t> Columns;
};

} // namespace compiler_opt

#endif
