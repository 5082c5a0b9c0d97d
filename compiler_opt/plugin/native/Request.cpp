#include "Request.h"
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
