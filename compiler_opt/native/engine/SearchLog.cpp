#include "SearchLog.h"
#include "FunctionFeatures.h"
#include "Keys.h"
#include "LateInlining.h"
#include "RewriteSite.h"
#include "Server.h"

using namespace llvm;

namespace compiler_opt {
namespace {

struct StepRecord {
  int64_t NumRules, Saved;
};

Log *searchLog() {
  return request()->Purpose == Mode::Search ? output() : nullptr;
}

} // namespace

void logFeatureNames() {
  for (StringRef Name : functionFeatureNames())
    output()->addWord(tables::FunctionsFeatures, Name);
  for (StringRef Name : siteFeatureNames())
    output()->addWord(tables::RewritesFeatures, Name);
  for (StringRef Name : rewriteNames())
    output()->addWord(tables::RewritesNames, Name);
}

void logTrial(StringRef Kind) {
  if (Log *Output = searchLog())
    Output->addWord(tables::SearchTrials, Kind);
}

void logLabel(ArrayRef<int64_t> Features, StringRef Action, int64_t Saving) {
  if (Log *Output = searchLog()) {
    append_range(Output->table<float>(tables::SearchObservations), Features);
    Output->addWord(tables::SearchActions, Action);
    Output->table<int64_t>(tables::SearchSavings).push_back(Saving);
  }
}

void logStep(Engine &E, ArrayRef<Result> Results, int64_t Saved) {
  Log *Output = searchLog();
  if (!Output)
    return;
  StepRecord Step{0, Saved};
  for (const Result &New : Results) {
    const Variant &Old = E.find(New.Of.F)->Best.Of;
    std::string Name = stableName(*Old.F);
    auto Write = [&](StringRef Kind, StringRef Choice) {
      for (StringRef Word : {StringRef(Name), Kind, Choice})
        Output->addWord(tables::SearchRules, Word);
      ++Step.NumRules;
    };
    for (const auto &[Kind, Choice] : New.Of.Own)
      if (Choice != Old.Own.lookup(Kind))
        Write(Kind, Choice);
    for (const Function *Callee :
         drop_begin(New.Of.Inlined, Old.Inlined.size()))
      Write(LateInlineKind, stableName(*Callee));
  }
  Output->table<StepRecord>(tables::SearchSteps).push_back(Step);
}

} // namespace compiler_opt
