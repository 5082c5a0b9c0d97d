#include "BlockOrder.h"
#include "Keys.h"
#include <numeric>

namespace compiler_opt {
namespace {

// A byte is worth this much of the distance by which branches miss a short
// form. Counting that at all gives the search a slope to follow.
constexpr int CostOfByte = 4096, MaxExcess = 1024;

} // namespace

BlockOrder::BlockOrder(std::vector<LaidBlock> All, BranchForm Jump)
    : Blocks(std::move(All)), Jump(Jump) {
  Current.Order.resize(Blocks.size());
  std::iota(Current.Order.begin(), Current.Order.end(), 0);
  Current.Start = Current.BranchBytes = std::vector<int>(Blocks.size());
  for (int Round = 0; Round < 3; ++Round)
    weigh(Current);
}

int BlockOrder::branchBytes(const Layout &L, int Block, int Next,
                            int &Excess) const {
  const LaidBlock &B = Blocks[Block];
  int From = L.Start[Block] + B.Bytes + 2;
  auto Bytes = [&](const BranchForm &Form, int To) {
    return Form.bytes(L.Start[To] - From);
  };
  auto Take = [&](const BranchForm &Form, int To) {
    if (Form.Short != Form.Long)
      Excess +=
          std::clamp(std::abs(L.Start[To] - From) - Form.Reach, 0, MaxExcess);
    return Bytes(Form, To);
  };
  if (B.Taken < 0)
    return 0;
  if (B.Other < 0)
    return B.Taken == Next ? 0 : Take(Jump, B.Taken);
  if (B.Taken == Next || B.Other == Next)
    return Take(B.Conditional, B.Taken == Next ? B.Other : B.Taken);
  bool Reversed = Bytes(B.Conditional, B.Other) + Bytes(Jump, B.Taken) <
                  Bytes(B.Conditional, B.Taken) + Bytes(Jump, B.Other);
  return Take(B.Conditional, Reversed ? B.Other : B.Taken) +
         Take(Jump, Reversed ? B.Taken : B.Other);
}

bool BlockOrder::isReversed(int Block) const {
  const LaidBlock &B = Blocks[Block];
  auto To = [&](int Target) {
    return Current.Start[Target] - Current.Start[Block] - B.Bytes - 2;
  };
  return B.Conditional.bytes(To(B.Other)) + Jump.bytes(To(B.Taken)) <
         B.Conditional.bytes(To(B.Taken)) + Jump.bytes(To(B.Other));
}

/// Places the blocks by what their branches took last time, which is near
/// enough.
void BlockOrder::weigh(Layout &L) const {
  int Offset = 0, Excess = 0, Total = 0;
  for (int Block : L.Order) {
    L.Start[Block] = Offset;
    Offset += Blocks[Block].Bytes + L.BranchBytes[Block];
  }
  for (size_t I = 0; I < L.Order.size(); ++I) {
    int Next = I + 1 < L.Order.size() ? L.Order[I + 1] : -1;
    Total += L.BranchBytes[L.Order[I]] =
        branchBytes(L, L.Order[I], Next, Excess);
  }
  L.Cost = int64_t(Total) * CostOfByte + Excess;
}

bool BlockOrder::fallsThrough(int Position) const {
  if (Position < 0 || size_t(Position) + 1 >= Blocks.size())
    return false;
  const LaidBlock &B = Blocks[Current.Order[Position]];
  int Next = Current.Order[Position + 1];
  return B.IsGlued || B.Taken == Next || B.Other == Next;
}

void BlockOrder::improve(unsigned Moves, uint64_t Seed) {
  int Count = Blocks.size();
  auto Below = [&Seed, Drawn = uint64_t(0)](int Limit) mutable {
    return int((mix(Seed, ++Drawn) >> 32) * Limit >> 32);
  };
  auto IsGlued = [&](int Position) {
    return Blocks[Current.Order[Position]].IsGlued;
  };
  std::vector<int> Place(Count);
  Layout Trial;
  bool HasMoved = true;
  for (unsigned Move = 0; Move < Moves; ++Move) {
    for (int I = 0; HasMoved && I < Count; ++I)
      Place[Current.Order[I]] = I;
    HasMoved = false;

    // A move serves one branch, and mostly a costly one.
    int Block = Below(Count);
    for (int Try = 0; Try < 6 && Current.BranchBytes[Block] <=
                                     Blocks[Block].Conditional.Short;
         ++Try)
      Block = Below(Count);
    const LaidBlock &B = Blocks[Block];
    if (B.Taken < 0)
      continue;
    int From = Place[Block],
        To = Place[B.Other < 0 || Below(2) ? B.Taken : B.Other];
    if (To == From + 1 && B.Other >= 0)
      To = Place[B.Taken + B.Other - Current.Order[To]];

    // It takes a run of blocks at one end of the branch to the other end.
    bool MovesTarget = Below(2), IsExact = Below(2);
    int First = MovesTarget ? To : From, Last = First,
        Before = MovesTarget ? From + 1 : To;
    auto Extend = [&](int &End, int Step, int Runs) {
      for (int Ahead = Step > 0 ? 0 : -1; End + Step > 0 && End + Step < Count;
           End += Step)
        if (!fallsThrough(End + Ahead) && --Runs == 0)
          break;
    };
    int Runs = Below(3) ? 1 : 2 + Below(4);
    if (MovesTarget || !IsExact)
      Extend(Last, 1, MovesTarget ? Runs : 1);
    if (!MovesTarget || !IsExact)
      Extend(First, -1, MovesTarget ? 1 : Runs);
    if (Below(6) == 0)
      MovesTarget ? Last = To + Below(Last - To + 1)
                  : First = From - Below(From - First + 1);
    if (!IsExact) {
      // To a gap between runs, near the other end.
      bool IsAfter = Below(2);
      Before = MovesTarget ? From : To;
      Extend(Before, IsAfter ? 1 : -1, 1 + Below(3));
      Before += IsAfter;
    }
    if (First == 0 || Before == 0 || (First <= Before && Before <= Last + 1) ||
        IsGlued(First - 1) || IsGlued(Last) || IsGlued(Before - 1))
      continue;

    Trial = Current;
    auto At = [&](int Position) { return Trial.Order.begin() + Position; };
    if (Before < First)
      std::rotate(At(Before), At(First), At(Last + 1));
    else
      std::rotate(At(First), At(Last + 1), At(Before));
    weigh(Trial);
    if (Trial.Cost <= Current.Cost + 2 * CostOfByte)
      weigh(Trial);
    if ((HasMoved = Trial.Cost <= Current.Cost))
      std::swap(Current, Trial);
  }
}

} // namespace compiler_opt
