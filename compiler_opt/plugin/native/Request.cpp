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

  std::vector<StringRef> Rules = words("rules");
  for (size_t I = 0; I + 2 < Rules.size(); I += 3) {
    RuleKinds.insert(Rules[I + 1]);
    if (Rules[I + 1] == "option")
      Options.push_back(Rules[I + 2]);
    else
      Choices[{Rules[I], Rules[I + 1]}] =
          Rules[I + 2] == "none" ? "" : Rules[I + 2];
  }
}

StringRef Request::choice(const Function &F, StringRef Kind) const {
  if (!hasRules(Kind))
    return "";
  auto Own = Choices.find({stableName(F), Kind});
  return Own != Choices.end() ? Own->second : Choices.lookup({"*", Kind});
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
  Net.Kind = static_cast<Network::Scaling>(number(Kind + ".scaling"));
  Net.Table = array<float>(Kind + ".table");
  for (uint64_t I = 0, Count = number(Kind + ".layers"); I < Count; ++I)
    Net.Layers.push_back({array<float>(Kind + ".kernel" + Twine(I)),
                          array<float>(Kind + ".bias" + Twine(I))});
  return Net;
}

} // namespace compiler_opt
