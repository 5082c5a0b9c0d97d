#include "Chains.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// A linker keeps or drops a chain whole, and joining takes time as its length.
constexpr size_t MaxChainLength = 64;

int bytesSavedIn(ArrayRef<unsigned> Chain, ArrayRef<JumpingFunction> Functions,
                 BranchForm Form) {
  SmallDenseMap<unsigned, int, 16> Starts;
  int Next = 0, Saved = 0;
  for (unsigned Index : Chain)
    Starts[Index] = std::exchange(Next, Next + Functions[Index].Bytes);
  for (unsigned Index : Chain)
    for (auto [End, Target, IsLast] : Functions[Index].Jumps)
      if (auto Start = Starts.find(Target); Start != Starts.end()) {
        int Distance = Start->second - Starts[Index] - End;
        Saved += Form.Long - (IsLast && !Distance ? 0 : Form.bytes(Distance));
      }
  return Saved;
}

} // namespace

/// Joins chains end to end, as Pettis and Hansen do (PLDI 1990). The smallest
/// functions go first, since they leave the most room within reach.
std::vector<std::vector<unsigned>>
formChains(ArrayRef<JumpingFunction> Functions, BranchForm Jump) {
  std::vector<std::vector<unsigned>> Chains;
  std::vector<unsigned> ChainOf;
  std::vector<std::tuple<bool, int, unsigned, unsigned>> Edges;
  for (auto [Index, F] : enumerate(Functions)) {
    Chains.push_back({unsigned(Index)});
    ChainOf.push_back(Index);
    for (auto [End, Target, IsLast] : F.Jumps)
      Edges.push_back({!IsLast, F.Bytes, Index, Target});
  }
  sort(Edges);
  for (auto [IsInner, Bytes, From, To] : Edges) {
    std::vector<unsigned> &Own = Chains[ChainOf[From]],
                          &Theirs = Chains[ChainOf[To]];
    if (&Own == &Theirs || Own.size() + Theirs.size() > MaxChainLength)
      continue;
    int Most = bytesSavedIn(Own, Functions, Jump) +
               bytesSavedIn(Theirs, Functions, Jump);
    std::vector<unsigned> Best;
    for (bool IsBefore : {true, false}) {
      std::vector<unsigned> Joined = Theirs;
      Joined.insert(IsBefore ? Joined.begin() : Joined.end(), Own.begin(),
                    Own.end());
      if (int Saved = bytesSavedIn(Joined, Functions, Jump); Saved > Most)
        std::tie(Most, Best) = std::pair(Saved, Joined);
    }
    if (Best.empty())
      continue;
    for (unsigned Index : std::exchange(Own, {}))
      ChainOf[Index] = ChainOf[To];
    Theirs = std::move(Best);
  }
  erase_if(Chains, [](const auto &Chain) { return Chain.size() < 2; });
  return Chains;
}

} // namespace compiler_opt
