#include "Choices.h"
#include "FunctionFeatures.h"
#include "Keys.h"
#include "Safety.h"
#include "Server.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Few functions this large were learned from, and they tend to be the hot ones.
constexpr int64_t MaxInstructions = 2500;

} // namespace

Chooser::Chooser(const Request &R, LackTest Lacks)
    : R(R), Lacks(std::move(Lacks)), Net(R.network("functions")) {
  const std::vector<std::string> &Names = functionFeatureNames();
  for (StringRef Name : Net.Features) {
    Columns.push_back(find(Names, Name) - Names.begin());
    if (Columns.back() == Names.size())
      report_fatal_error("compiler-opt: the policy needs feature '" +
                             Twine(Name) + "'. Upgrade compiler-opt.",
                         /*gen_crash_diag=*/false);
  }
  if (output() && R.has("functions.log"))
    for (StringRef Name : Names)
      output()->addWord("functions.features", Name);
}

Choices Chooser::choose(Function &F) const {
  Choices C;
  for (StringRef Kind : R.ruleKinds())
    C[Kind] = R.commonChoice(Kind);
  bool Logs = output() && R.has("functions.log");
  if (Logs || !Net.Layers.empty()) {
    std::vector<int64_t> Features = functionFeatures(F);
    // No link checks the network's choices. Some can undo a tail call, and few
    // functions with inline assembly were learned from.
    if (!Net.Layers.empty() && Features[0] <= MaxInstructions && !Features[1] &&
        !isOnTailCallCycle(F))
      addNetworkChoices(Features, C);
    if (Logs) {
      output()->table<uint64_t>("functions.keys").push_back(loggedKey(F));
      append_range(output()->table<int64_t>("functions.observations"),
                   Features);
    }
  }
  if (output() && R.has("named"))
    for (const auto &[Kind, Choice] : C)
      if (Choice != R.commonChoice(Kind))
        for (const std::string &Word : {stableName(F), Kind.str(), Choice})
          output()->addWord("functions.chosen", Word);
  for (StringRef Kind : R.ruleKinds())
    if (std::optional<StringRef> Own = R.ownChoice(F, Kind))
      C[Kind] = *Own;
  return C;
}

/// The first action is to change nothing, and each that scores more is taken,
/// if this LLVM has it. "KIND +WORD" adds a word to a choice. Of the
/// "KIND =WORD", the best takes the choice's place.
void Chooser::addNetworkChoices(ArrayRef<int64_t> Features, Choices &C) const {
  SmallVector<float, 96> Inputs;
  for (size_t Column : Columns)
    Inputs.push_back(Features[Column]);
  Network::Activations Logits = Net.logits(Inputs);
  StringMap<float> Best;
  for (size_t I = 1; I < Net.Actions.size(); ++I) {
    auto [Kind, Word] = Net.Actions[I].split(' ');
    float Margin = Logits[I] - Logits[0];
    bool Adds = Word.starts_with("+");
    if (Margin <= (Adds ? 0 : Best.lookup(Kind)) || Lacks(Kind, Word.substr(1)))
      continue;
    std::string &Choice = C[Kind];
    Choice =
        (Adds && !Choice.empty() ? Choice + "," : "") + Word.substr(1).str();
    if (!Adds)
      Best[Kind] = Margin;
  }
}

} // namespace compiler_opt
