#include "Request.h"
#include "Keys.h"
#include "llvm/Support/ErrorHandling.h"
#include <cstring>

using namespace llvm;

namespace compiler_opt {
namespace {

/// Reads what wire.py writes. An array that is left out is empty.
class NamedArrays {
public:
  explicit NamedArrays(StringRef Bytes) {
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
  }

  template <typename T> std::vector<T> array(const Twine &Name) const {
    StringRef Bytes = Arrays.lookup(Name.str());
    std::vector<T> Values(Bytes.size() / sizeof(T));
    if (!Values.empty())
      std::memcpy(Values.data(), Bytes.data(), Values.size() * sizeof(T));
    return Values;
  }

  std::optional<uint64_t> optional(const Twine &Name) const {
    std::vector<uint64_t> Values = array<uint64_t>(Name);
    return Values.empty() ? std::nullopt : std::optional(Values.front());
  }

  uint64_t number(const Twine &Name) const {
    return optional(Name).value_or(0);
  }

  Request::Words words(const Twine &Name) const {
    Request::Words Words;
    for (StringRef Rest = Arrays.lookup(Name.str()); !Rest.empty();)
      std::tie(Words.emplace_back(), Rest) = Rest.split('\0');
    return Words;
  }

  RuleTable ruleTable(StringRef Name) const {
    return {array<uint64_t>(Name + ".keys"), array<uint8_t>(Name + ".actions")};
  }

  Network network(StringRef Kind) const {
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

private:
  StringMap<StringRef> Arrays;
};

} // namespace

Request::Request(StringRef Bytes, StringRef Target) {
  NamedArrays In(Bytes);
  Purpose = Mode(In.number("mode"));
  Digest = In.words("digest").front();
  Unit = In.words("unit").front();
  UsesNames = In.number("named");
  if (std::optional<uint64_t> Growth = In.optional("safety.max_frame_growth"))
    Safety = Limits{*Growth, In.words("safety.keep_fast"),
                    In.number("safety.all_functions") != 0};
  IgnoresPlacement = In.number("placement.ignored");
  VouchedFiles = In.words("placement.vouched");
  Inlining.Flags = In.number("inlining.flags");
  Inlining.Seed = In.number("inlining.seed");
  Inlining.Sites = In.ruleTable("inlining.sites");
  Inlining.Callees = In.ruleTable("inlining.callees");
  Inlining.Callers = In.ruleTable("inlining.callers");
  Inlining.Vocabulary = In.words("inlining.ir2vec").front();
  IsFunctionNetAGuide = In.number("functions.guide");
  LoggedPasses = In.words("passes.logged");
  Known = In.array<uint64_t>("known");
  Repeats = In.array<uint64_t>("repeats");
  AskedChoices = In.words("choices");
  Search.Only = In.array<uint64_t>("search.only");
  Search.Failed = In.array<uint64_t>("search.failed");
  Search.Kinds = In.words("search.kinds");
  Search.MaxFrames = In.array<std::array<uint64_t, 2>>("search.frames");
  Search.Seed = In.number("search.seed");
  Search.Milliseconds = In.optional("search.milliseconds");
  Search.End = In.optional("search.end");
  Search.AllowsSlower = In.number("search.slower");
  Search.IsLabelling = In.number("search.labelling");
  Search.LabelsRewrites = In.number("search.rewrites");
  for (StringRef Name : In.words("files"))
    Files.insert(Name);
  addRules(In.words("rules"), /*IsPreset=*/false);
  HasOwnRules = !RuleKinds.empty();
  NumOwnOptions = Options.size();

  Words Targets = In.words("presets");
  bool IsKnown = Targets.empty() || is_contained(Targets, Target);
  if (IsKnown) {
    addRules(In.words("presets." + Target), /*IsPreset=*/true);
    Inlining.Net = In.network("inlining");
    FunctionNet = In.network("functions");
    RewriteNet = In.network("rewrites");
  }
  // A search needs no network, and a link confirms what it finds.
  if (IsKnown || Purpose == Mode::Search)
    Effort = In.number("effort");
  HasMoves =
      !FunctionNet.Layers.empty() || !RewriteNet.Layers.empty() || Effort;
}

void Request::addRules(const Words &Rules, bool IsPreset) {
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

} // namespace compiler_opt
