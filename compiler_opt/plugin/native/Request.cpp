#include "Request.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/ErrorHandling.h"
#include <cstring>

using namespace llvm;

namespace compiler_opt {
namespace {

/// Reads arrays, each led by its length in bytes.
class ArrayReader {
public:
  explicit ArrayReader(StringRef Bytes) : Rest(Bytes) {}

  StringRef bytes() {
    uint64_t Size;
    std::memcpy(&Size, take(sizeof(Size)).data(), sizeof(Size));
    return take(Size);
  }

  template <typename T> std::vector<T> array() {
    StringRef Bytes = bytes();
    std::vector<T> Values(Bytes.size() / sizeof(T));
    if (!Values.empty())
      std::memcpy(Values.data(), Bytes.data(), Values.size() * sizeof(T));
    return Values;
  }

private:
  StringRef take(uint64_t Size) {
    if (Size > Rest.size())
      report_fatal_error("compiler-opt: the policy is truncated", false);
    StringRef Taken = Rest.take_front(Size);
    Rest = Rest.drop_front(Size);
    return Taken;
  }

  StringRef Rest;
};

} // namespace

std::optional<bool> RuleTable::lookup(uint64_t Key) const {
  auto It = lower_bound(Keys, Key);
  if (It == Keys.end() || *It != Key)
    return std::nullopt;
  return Actions[It - Keys.begin()];
}

Request Request::parse(StringRef Bytes) {
  ArrayReader Reader(Bytes);
  Request R;
  std::vector<uint64_t> Header = Reader.array<uint64_t>();
  R.Flags = Header[0];
  R.Seed = Header[1];
  R.Net.Kind = static_cast<Network::Scaling>(Header[2]);
  R.Net.Layers.resize(Header[3]);

  SmallVector<StringRef> Names;
  Reader.bytes().split(Names, ' ', -1, /*KeepEmpty=*/false);
  for (StringRef Name : Names)
    R.FeatureNames.push_back(Name.str());
  R.Net.Table = Reader.array<float>();
  for (Network::Layer &L : R.Net.Layers) {
    L.Kernel = Reader.array<float>();
    L.Bias = Reader.array<float>();
  }
  for (RuleTable *Rules : {&R.Sites, &R.Callees}) {
    Rules->Keys = Reader.array<uint64_t>();
    Rules->Actions = Reader.array<uint8_t>();
  }
  R.KnownFunctions = Reader.array<uint64_t>();
  return R;
}

} // namespace compiler_opt
