#include "Colouring.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include <climits>

using namespace llvm;

namespace compiler_opt {

void Colouring::improve() {
  constexpr int Sweeps = 3;
  for (int Sweep = 0; Sweep < Sweeps; ++Sweep)
    for (unsigned N = 0; N < Nodes.size(); ++N)
      for (uint32_t Left = Nodes[N].Allowed; Left; Left &= Left - 1) {
        unsigned Colour = countr_zero(Left);
        if (lostWith(N, Colour) >= lostWith(N, Nodes[N].Colour))
          continue;
        Moved.clear();
        Added = 0;
        // A change that saves nothing would only leave the outliner less.
        if (!move(N, Colour) || Added >= 0)
          for (auto [Each, Old] : Moved)
            Nodes[Each].Colour = Old;
      }
}

std::vector<Colouring::Chain> Colouring::chainsOf(unsigned First,
                                                  unsigned Second) const {
  std::vector<Chain> Chains;
  BitVector IsListed(Nodes.size());
  Chain Members;
  auto Add = [&](unsigned N) {
    if ((Nodes[N].Colour == First || Nodes[N].Colour == Second) &&
        !IsListed[N]) {
      IsListed.set(N);
      Members.push_back(N);
    }
  };
  for (unsigned Start = Colours; Start < Nodes.size(); ++Start) {
    Members.clear();
    Add(Start);
    bool MayMove = !Members.empty();
    for (size_t Index = 0; Index < Members.size(); ++Index) {
      const Node &Own = Nodes[Members[Index]];
      MayMove &= Own.Allowed >> (Own.Colour ^ First ^ Second) & 1;
      for_each(Own.Neighbours, Add);
      for (unsigned Each : Own.Wishes)
        for (unsigned N : Wishes[Each].Nodes)
          if (Wishes[Each].Ties && N >= Colours &&
              Nodes[N].Colour == Own.Colour)
            Add(N);
    }
    if (MayMove)
      Chains.push_back(Members);
  }
  return Chains;
}

int Colouring::swap(const Chain &Members, unsigned Difference) {
  int Bytes = 0;
  for (unsigned N : Members) {
    unsigned Old = Nodes[N].Colour;
    Bytes += lostWith(N, Old ^ Difference) - lostWith(N, Old);
    Nodes[N].Colour ^= Difference;
  }
  return Bytes;
}

/// Returns the bytes that N's instructions would forgo.
int Colouring::lostWith(unsigned N, unsigned Colour) {
  std::swap(Nodes[N].Colour, Colour);
  int Bytes = 0;
  for (unsigned Index : Nodes[N].Wishes) {
    const Wish &W = Wishes[Index];
    bool Fits = true, IsTied = !W.Ties;
    for (auto [Place, Each] : enumerate(W.Nodes)) {
      Fits &= W.Encodings >> Nodes[Each].Colour & 1;
      IsTied |= Place && Place <= W.Ties &&
                Nodes[Each].Colour == Nodes[W.Nodes[0]].Colour;
    }
    Bytes += Fits && IsTied ? 0 : W.Bytes;
  }
  Nodes[N].Colour = Colour;
  return Bytes;
}

/// Gives N the colour, and each neighbour that has it the best that is free, or
/// else N's old one. Returns whether that could be done.
bool Colouring::move(unsigned N, unsigned Colour) {
  constexpr size_t MaxMoved = 32;
  if (!(Nodes[N].Allowed >> Colour & 1) || Moved.size() == MaxMoved ||
      is_contained(make_first_range(Moved), N))
    return false;
  unsigned Old = Nodes[N].Colour;
  Moved.push_back({N, Old});
  Added += lostWith(N, Colour) - lostWith(N, Old);
  Nodes[N].Colour = Colour;
  // No value displaces a far larger one, which keeps the time linear.
  size_t MaxDegree = 256 + 8 * degree(Moved.front().first);
  return all_of(Nodes[N].Neighbours, [&](unsigned Other) {
    return Nodes[Other].Colour != Colour ||
           (degree(Other) <= MaxDegree && move(Other, bestFree(Other, Old)));
  });
}

unsigned Colouring::bestFree(unsigned N, unsigned Otherwise) {
  uint32_t Free = Nodes[N].Allowed;
  for (unsigned Other : Nodes[N].Neighbours)
    Free &= ~(1u << Nodes[Other].Colour);
  std::pair<int, unsigned> Best = {INT_MAX, Otherwise};
  for (; Free; Free &= Free - 1)
    Best = std::min(Best, {lostWith(N, countr_zero(Free)), countr_zero(Free)});
  return Best.second;
}

} // namespace compiler_opt
