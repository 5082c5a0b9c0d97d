#include "Request.h"
#include "Keys.h"
#include "llvm/Support/ErrorHandling.h"

using namespace llvm;

namespace compiler_opt {

Request::Request(StringRef Bytes) {
  auto Take = [&](uint64_t Size) {
    if (Size > Bytes.size())
      report_fatal_error("compiler-opt: the policy is truncated", false);
    StringRef Taken = Bytes.take_front(Size);
    Bytes = Bytes.drop_front(Size);
    return Taken;
  };
  auto Next = [&] {
    uint64_t Size;
    std::memcpy(&Size, Take(sizeof(Size)).data(), sizeof(Size));
    return Take(Size);
  };
  for (StringRef Name = Next(); !Name.empty(); Name = Next())
    Arrays[Name] = Next();
  addRules("rules", /*IsPreset=*/false);
  NumOwnOptions = Options.size();
  for (StringRef Array : {"files", "rules.files"})
    for (StringRef Name : words(Array))
      Files.insert(Name);
}

void Request::addRules(StringRef Array, bool IsPreset) {
  std::vector<StringRef> Rules = words(Array);
  for (size_t I = 0; I + 2 < Rules.size(); I += 3) {
    StringRef Name = Rules[I], Kind = Rules[I + 1], Choice = Rules[I + 2];
    RuleKinds.insert(Kind);
    HasOwnChoices |= Name != "*";
    if (Kind == "option")
      (IsPreset && Choice.starts_with("-") ? Settings : Options)
          .push_back(Choice);
    else if (Kind == "late-inline")
      LateCallees[Name].push_back(Choice);
    else
      Choices.try_emplace({Name, Kind}, Choice == "none" ? "" : Choice);
  }
}

void Request::adoptPreset(StringRef Target) {
  if (has("presets") && !is_contained(words("presets"), Target)) {
    Arrays.erase("inlining.layers");
    Arrays.erase("functions.layers");
    Arrays.erase("effort");
    return;
  }
  addRules(("presets." + Target).str(), /*IsPreset=*/true);
  HasMoves = has("functions.layers") || number("effort");
}

ArrayRef<StringRef> Request::lateCallees(StringRef Caller) const {
  auto Entry = LateCallees.find(Caller);
  if (Entry == LateCallees.end())
    return {};
  return Entry->second;
}

std::optional<StringRef> Request::ownChoice(const Function &F,
                                            StringRef Kind) const {
  if (!HasOwnChoices || !hasRules(Kind))
    return std::nullopt;
  auto Own = Choices.find({stableName(F), Kind});
  return Own == Choices.end() ? std::nullopt : std::optional(Own->second);
}

StringRef Request::choice(const Function &F, StringRef Kind) const {
  return ownChoice(F, Kind).value_or(commonChoice(Kind));
}

std::vector<StringRef> Request::words(const Twine &Name) const {
  std::vector<StringRef> Words;
  for (StringRef Rest = Arrays.lookup(Name.str()); !Rest.empty();)
    std::tie(Words.emplace_back(), Rest) = Rest.split('\0');
  return Words;
}

Network Request::network(StringRef Kind) const {
  Network Net;
  Net.Features = words(Kind + ".features");
  Net.Actions = words(Kind + ".actions");
  Net.Kind = static_cast<Network::Scaling>(number(Kind + ".scaling"));
  Net.Table = array<float>(Kind + ".table");
  for (uint64_t I = 0, Count = number(Kind + ".layers"); I < Count; ++I)
    Net.Layers.push_back({array<float>(Kind + ".kernel" + Twine(I)),
                          array<float>(Kind + ".bias" + Twine(I))});
  return Net;
}

} // namespace compiler_opt
