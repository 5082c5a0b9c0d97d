// Settles each function's choices, from its own rules, the policy's network
// for functions, and the rules for every function.

#ifndef COMPILER_OPT_CHOICES_H
#define COMPILER_OPT_CHOICES_H

#include "Moves.h"
#include "Request.h"

namespace compiler_opt {

class PassRunner;

/// The one action that is no move.
inline constexpr char LateInlineAction[] = "late-inline *";

/// What a move is expected to save where it pays and to cost where it does not,
/// in bytes.
struct Forecast {
  float Gain, Loss;
  /// Above zero, the network would make it with no trial.
  float Margin = 0;
};

/// Returns what a trial of F costs, in instructions. Forecasts scale with it.
int64_t trialCost(const llvm::Function &F);

class Chooser {
public:
  Chooser(const Request &R, const llvm::Module &M, PassRunner &Runner);

  /// Those that the request allows, and that this LLVM has for M's target.
  llvm::ArrayRef<Move> moves() const { return Moves; }

  /// Also logs the network's choices, if the request asks.
  Choices choose(llvm::Function &F, llvm::ArrayRef<Forecast> Forecasts) const;

  /// Returns nothing if neither a network nor a log wants them.
  std::vector<int64_t> features(llvm::Function &F) const;
  /// Returns a forecast for each move.
  std::vector<Forecast> forecast(const llvm::Function &F,
                                 llvm::ArrayRef<int64_t> Features) const;
  /// Returns the gain from inlining F late, if the network knows of that.
  std::optional<float> forecastInlining(const llvm::Function &F,
                                        llvm::ArrayRef<int64_t> Features) const;

private:
  /// Returns each of the network's outputs less the first.
  Network::Activations margins(llvm::ArrayRef<int64_t> Features) const;
  void takeSureMoves(llvm::ArrayRef<Forecast> Forecasts, Choices &C) const;

  const Request &R;
  Network Net;
  size_t InliningOutput;
  std::vector<Move> Moves;
  /// Where each of the network's inputs is among the features.
  std::vector<size_t> Columns;
  /// Each move's plain output, its gain and its loss; 0 where there is none.
  std::vector<std::array<size_t, 3>> Outputs;
};

} // namespace compiler_opt

#endif
