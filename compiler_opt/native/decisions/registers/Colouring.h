// A graph of the values that are live together, whose colours are the encodings
// of the general registers, and a local search for a better colouring.

#ifndef COMPILER_OPT_COLOURING_H
#define COMPILER_OPT_COLOURING_H

#include "llvm/ADT/SmallVector.h"
#include <vector>

namespace compiler_opt {

class Colouring {
public:
  /// The first so many nodes are the registers themselves, and cannot move.
  static constexpr unsigned Colours = 32;
  struct Node {
    unsigned Colour;
    /// A bit for each colour.
    uint32_t Allowed = 0;
    llvm::SmallVector<unsigned, 4> Neighbours = {}, Wishes = {};
  };
  /// A `ShortForm`, of nodes.
  struct Wish {
    int Bytes;
    uint32_t Encodings;
    unsigned Ties;
    llvm::SmallVector<unsigned, 3> Nodes;
  };
  std::vector<Node> Nodes;
  std::vector<Wish> Wishes;

  /// Makes only changes that grant more bytes of wishes.
  void improve();

  using Chain = llvm::SmallVector<unsigned, 4>;
  /// Returns the least sets of nodes in which the two colours can change
  /// places, and leave every copy out that is now.
  std::vector<Chain> chainsOf(unsigned First, unsigned Second) const;
  /// Takes the exclusive or of those colours, and returns the bytes that it
  /// adds.
  int swap(const Chain &Members, unsigned Difference);

private:
  int lostWith(unsigned N, unsigned Colour);
  bool move(unsigned N, unsigned Colour);
  unsigned bestFree(unsigned N, unsigned Otherwise);
  size_t degree(unsigned N) const {
    return Nodes[N].Neighbours.size() + Nodes[N].Wishes.size();
  }

  /// The change that is being tried: the old colours, and the bytes it adds.
  llvm::SmallVector<std::pair<unsigned, unsigned>> Moved;
  int Added = 0;
};

} // namespace compiler_opt

#endif
