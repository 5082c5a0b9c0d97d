#include "Flow.h"
#include "llvm/ADT/MapVector.h"

using namespace llvm;

namespace compiler_opt {
namespace {

void findRanges(Flow &Code, unsigned Value) {
  Flow::Op &Def = Code.Ops[Value];
  SmallMapVector<unsigned, unsigned, 4> Ends;
  SmallVector<std::pair<unsigned, unsigned>, 8> Needed;
  for (Flow::Use Each : Def.Uses)
    Needed.push_back({Code.Ops[Each.Place].Block, Each.Place});
  while (!Needed.empty()) {
    auto [Block, End] = Needed.pop_back_val();
    auto [Entry, IsNew] = Ends.insert({Block, End});
    Entry->second = std::max(Entry->second, End);
    if (IsNew && Block != Def.Block)
      for (unsigned Before : Code.Blocks[Block].Predecessors)
        Needed.push_back({Before, Code.Blocks[Before].Last + 1});
  }
  for (auto [Block, End] : Ends)
    if (unsigned Start = Block == Def.Block ? Value : Code.Blocks[Block].First;
        Start < End)
      Def.Ranges.push_back({Start, End});
}

unsigned valuesAcross(const Flow::Op &Call) {
  return Call.Pressure - !Call.Ranges.empty();
}

} // namespace

void Flow::startBlock(unsigned LoopDepth) {
  Blocks.push_back({unsigned(Ops.size()), 0, LoopDepth, {}, {}});
}

Flow::Op &Flow::addOp() {
  Ops.emplace_back().Block = Blocks.size() - 1;
  return Ops.back();
}

void Flow::endBlock() {
  Blocks.back().Last = Ops.size();
  addOp();
}

void Flow::addEdge(unsigned From, unsigned To) {
  Blocks[From].Successors.push_back(To);
  Blocks[To].Predecessors.push_back(From);
}

void Flow::addUse(unsigned Value, Use By) {
  Ops[Value].Uses.push_back(By);
  Ops[By.User].Operands.push_back(Value);
}

void Flow::analyse() {
  unsigned Calls = 0;
  for (unsigned Value = 0; Value < Ops.size(); ++Value) {
    Ops[Value].CallsBefore = Calls;
    Calls += Ops[Value].IsCall;
    findRanges(*this, Value);
    for (auto [Start, End] : Ops[Value].Ranges)
      for (unsigned At = Start; At < End; ++At)
        ++Ops[At].Pressure;
  }
  for (Op &Def : Ops) {
    for (auto [Start, End] : Def.Ranges)
      for (unsigned At = Start; At < End; ++At) {
        const Op &Here = Ops[At];
        ++Def.Length;
        Def.PeakPressure = std::max(Def.PeakPressure, Here.Pressure);
        if (Here.IsCall && &Here != &Def) {
          ++Def.CallsCrossed;
          Def.PeakAtCalls = std::max(Def.PeakAtCalls, valuesAcross(Here));
        }
      }
    PeakPressure = std::max(PeakPressure, Def.PeakPressure);
    PeakAtCalls = std::max(PeakAtCalls, Def.PeakAtCalls);
  }
  CallsAtPeak = count_if(Ops, [&](const Op &Each) {
    return Each.IsCall && valuesAcross(Each) == PeakAtCalls;
  });
}

bool Flow::isLiveBefore(unsigned Value, unsigned Place) const {
  return any_of(Ops[Value].Ranges, [&](auto Range) {
    return Range.first <= Place && Place <= Range.second && Place != Value;
  });
}

} // namespace compiler_opt
