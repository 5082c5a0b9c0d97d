#include "Choices.h"
#include "FunctionFeatures.h"
#include "Keys.h"
#include "Pipeline.h"
#include "Rewriting.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/IR/InstIterator.h"
#include <cmath>

using namespace llvm;

namespace compiler_opt {
namespace {

// Few functions this large were learned from, and they tend to be the hot ones.
constexpr int64_t MaxInstructions = 2500;
// An output is the logarithm of the bytes for this much cost.
// function_network.py trains by both of these.
constexpr float CostUnit = 100;
constexpr int64_t CostOfFunction = 12;
// A prior is for a kilobyte, and most moves lose more than they gain.
constexpr float KilobytesPerInstruction = 0.003, PriorLoss = 2;

float bytesOf(float Margin, int64_t Cost) {
  return Cost / CostUnit * std::exp(std::clamp(Margin, -20.f, 20.f));
}

/// A move can undo a tail call, and few functions with inline assembly were
/// learned from.
bool trustsNetwork(const Function &F) {
  return F.getInstructionCount() <= MaxInstructions && !isOnTailCallCycle(F) &&
         none_of(instructions(F), [](const Instruction &I) {
           return isa<CallBase>(I) && cast<CallBase>(I).isInlineAsm();
         });
}

} // namespace

int64_t trialCost(const Function &F) {
  return F.getInstructionCount() + CostOfFunction;
}

Chooser::Chooser(const Request &R, const Module &M, PassRunner &Runner)
    : R(R), Net(R.FunctionNet),
      InliningOutput(Net.outputOf(LateInlineAction + std::string(" gain"))),
      Columns(Net.columnsIn(functionFeatureNames())) {
  for (const Kind *K : Kind::all())
    for (const Move &Each : K->Moves)
      if (Each.isFor(Triple(M.getTargetTriple())) &&
          (Each.Word != LearnedRewrites || !R.RewriteNet.Layers.empty()) &&
          (!(Each.Traits & Move::Slower) || R.Search.AllowsSlower) &&
          !llvmLacks(Each.Kind, Each.Word, Runner)) {
        Moves.push_back(Each);
        Outputs.push_back(
            {Each.Traits & Move::NeedsTrial ? 0 : Net.outputOf(Each.action()),
             Net.outputOf(Each.action() + " gain"),
             Net.outputOf(Each.action() + " loss")});
      }
}

Choices Chooser::choose(Function &F, ArrayRef<Forecast> Forecasts) const {
  Choices C;
  for (StringRef Kind : R.ruleKinds())
    C[Kind] = R.commonChoice(Kind);
  if (!R.RewriteNet.Layers.empty() && !R.hasCommonChoice(RewriteKind))
    C[RewriteKind] = LearnedRewrites;
  if (!Net.Layers.empty() && !R.IsFunctionNetAGuide && trustsNetwork(F))
    takeSureMoves(Forecasts, C);
  if (output() && R.UsesNames)
    for (const auto &[Kind, Choice] : C)
      if (Choice != R.commonChoice(Kind))
        for (const std::string &Word : {stableName(F), Kind.str(), Choice})
          output()->addWord(tables::FunctionsChosen, Word);
  for (StringRef Kind : R.ruleKinds())
    if (std::optional<StringRef> Own = R.ownChoice(F, Kind))
      C[Kind] = *Own;
  return C;
}

std::vector<int64_t> Chooser::features(Function &F) const {
  if (Net.Layers.empty() && R.Purpose != Mode::Search)
    return {};
  return functionFeatures(F);
}

Network::Activations Chooser::margins(ArrayRef<int64_t> Features) const {
  if (Net.Layers.empty())
    return {0};
  SmallVector<float, 96> Inputs;
  for (size_t Column : Columns)
    Inputs.push_back(Features[Column]);
  Network::Activations Logits = Net.logits(Inputs);
  for (float &Logit : reverse(Logits))
    Logit -= Logits[0];
  return Logits;
}

std::vector<Forecast> Chooser::forecast(const Function &F,
                                        ArrayRef<int64_t> Features) const {
  Network::Activations Margins = margins(Features);
  int64_t Cost = trialCost(F);
  std::vector<Forecast> Forecasts;
  for (auto [Each, Own] : zip_equal(Moves, Outputs)) {
    auto [Plain, Gain, Loss] = Own;
    float Prior = Each.Prior * KilobytesPerInstruction * Cost;
    Forecasts.push_back(
        {Gain ? bytesOf(Margins[Gain], Cost) : Prior,
         Loss ? bytesOf(Margins[Loss], Cost) : PriorLoss * Prior,
         Margins[Plain]});
  }
  return Forecasts;
}

std::optional<float>
Chooser::forecastInlining(const Function &F, ArrayRef<int64_t> Features) const {
  if (!InliningOutput)
    return std::nullopt;
  return bytesOf(margins(Features)[InliningOutput], trialCost(F));
}

/// Of the moves that start a choice afresh, only the surest is taken.
void Chooser::takeSureMoves(ArrayRef<Forecast> Forecasts, Choices &C) const {
  StringMap<float> Best;
  for (auto [Each, Expected] : zip_equal(Moves, Forecasts)) {
    if (Each.How == Move::Restart ? Expected.Margin <= Best.lookup(Each.Kind)
                                  : Expected.Margin <= 0 || Each.isMade(C))
      continue;
    Best[Each.Kind] = Expected.Margin;
    Each.apply(C, 0);
  }
}

} // namespace compiler_opt
