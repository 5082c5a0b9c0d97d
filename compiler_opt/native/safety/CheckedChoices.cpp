#include "CheckedChoices.h"
#include "ModuleTrial.h"
#include "Pipeline.h"

using namespace llvm;

namespace compiler_opt {
namespace {

const TrialFunction *codeOf(const Function &F, const TrialObject &Object) {
  auto Entry =
      Object.Functions.find(GlobalValue::dropLLVMManglingEscape(F.getName()));
  return Entry == Object.Functions.end() ? nullptr : &Entry->second;
}

bool isOutlinedFrom(const Function &F, const TrialObject &Object) {
  const TrialFunction *Code = codeOf(F, Object);
  return Code && Code->References.count(OutlinedCode);
}

/// Outlined code aside.
bool gainsReference(const Function &F, const TrialObject &Before,
                    const TrialObject &After) {
  const TrialFunction *Old = codeOf(F, Before), *New = codeOf(F, After);
  return !Old || !New || any_of(New->References, [&](const std::string &Name) {
    return Name != OutlinedCode && !Old->References.count(Name);
  });
}

} // namespace

void applyCheckedChoices(Module &M, TargetMachine &TM,
                         ChoicesByFunction Wanted) {
  Wanted.remove_if([](const auto &Entry) {
    return all_of(Entry.second,
                  [](const auto &Choice) { return Choice.second.empty(); });
  });
  if (Wanted.empty())
    return;
  std::optional<TrialObject> Stock = compileCopy(M, TM, [](Module &) {});
  if (!Stock)
    return;

  // With a section for each function, outlined code may lie in another memory.
  // Then a function that calls any must stay as it is, and no other may begin
  // to, as the outliner could find a new repeat in one that is unchanged.
  auto IsApart = [&](const Function &F) {
    return !F.isDeclaration() && (TM.getFunctionSections() || F.hasComdat());
  };
  auto IsFixed = [&](const Function &F) {
    return IsApart(F) && isOutlinedFrom(F, *Stock);
  };
  Wanted.remove_if([&](const auto &Entry) { return IsFixed(*Entry.first); });

  auto Apply = [&](Module &Target) {
    PassRunner Runner(&TM);
    for (auto [Original, F] : zip_equal(M, Target)) {
      if (IsApart(Original) && !IsFixed(Original))
        F.addFnAttr("nooutline");
      if (auto Entry = Wanted.find(&Original); Entry != Wanted.end())
        applyChoices(F, Entry->second, Runner);
    }
  };
  // A second trial confirms what is left, if the first refuses some.
  for (int Round = 0; Round < 2 && !Wanted.empty(); ++Round) {
    std::optional<TrialObject> Tried = compileCopy(M, TM, Apply);
    if (!Tried)
      return;
    size_t Count = Wanted.size();
    Wanted.remove_if([&](const auto &Entry) {
      return gainsReference(*Entry.first, *Stock, *Tried);
    });
    if (Wanted.size() < Count)
      continue;
    auto HasMoved = [&](const Function &F) {
      const TrialFunction *New = codeOf(F, *Tried);
      return IsFixed(F) &&
             !(New && New->CodeHash == codeOf(F, *Stock)->CodeHash);
    };
    if (Tried->StoredBytes < Stock->StoredBytes && none_of(M, HasMoved))
      Apply(M);
    return;
  }
}

} // namespace compiler_opt
