#include "Network.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/ErrorHandling.h"
#include <algorithm>
#include <array>
#include <cmath>

using namespace llvm;

namespace compiler_opt {
namespace {

using Activations = Network::Activations;

float logOf(float X) {
  // Most features are small counts.
  static const std::array<float, 256> Known = [] {
    std::array<float, 256> Logs;
    for (size_t I = 0; I < Logs.size(); ++I)
      Logs[I] = std::log1p(float(I));
    return Logs;
  }();
  bool IsKnown = X >= 0 && X < Known.size() && X == float(int(X));
  return IsKnown ? Known[int(X)] : std::copysign(std::log1p(std::fabs(X)), X);
}

Activations scale(const Network &Net, ArrayRef<float> Features) {
  size_t Count = Features.size();
  size_t Columns = Net.Table.size() / Count;
  bool Quantile = Net.Kind == Network::Scaling::Quantile;
  Activations Inputs(Quantile ? 3 * Count : Count);
  for (size_t I = 0; I < Count; ++I) {
    const float *Row = &Net.Table[I * Columns];
    float X = Features[I];
    if (Quantile) {
      float Share =
          float(std::upper_bound(Row, Row + Columns, X) - Row) / Columns;
      Inputs[I] = Share;
      Inputs[Count + I] = std::sqrt(Share);
      Inputs[2 * Count + I] = Share * Share;
      continue;
    }
    if (Net.Kind == Network::Scaling::Log)
      X = logOf(X);
    Inputs[I] = (X - Row[0]) * Row[1];
  }
  return Inputs;
}

// Each output adds its terms in one fixed order, so vectorising this loop
// cannot change a decision, and builds are the same on every machine.
void addRows(const Network::Layer &L, ArrayRef<float> Values,
             ArrayRef<unsigned> Rows, float *Sums) {
  size_t Width = L.Bias.size(), First = 0;
  // These many sums stay in registers.
  constexpr size_t Lanes = 48;
  for (; First + Lanes <= Width; First += Lanes) {
    float Part[Lanes];
    std::copy_n(Sums + First, Lanes, Part);
    for (unsigned I : Rows) {
      const float *Row = &L.Kernel[I * Width + First], Scale = Values[I];
#pragma GCC unroll 48
      for (size_t J = 0; J < Lanes; ++J)
        Part[J] += Scale * Row[J];
    }
    std::copy_n(Part, Lanes, Sums + First);
  }
  for (unsigned I : First < Width ? Rows : ArrayRef<unsigned>())
    for (size_t J = First; J < Width; ++J)
      Sums[J] += Values[I] * L.Kernel[I * Width + J];
}

} // namespace

std::vector<size_t> Network::columnsIn(ArrayRef<std::string> Offered) const {
  std::vector<size_t> Columns;
  for (StringRef Name : Features) {
    // Most are in the same order.
    size_t Next = Columns.empty() ? 0 : Columns.back() + 1;
    Columns.push_back(Next < Offered.size() && Offered[Next] == Name
                          ? Next
                          : find(Offered, Name) - Offered.begin());
    if (Columns.back() == Offered.size())
      report_fatal_error("compiler-opt: the policy needs feature '" +
                             Twine(Name) +
                             "', which this LLVM or this compiler-opt lacks",
                         /*gen_crash_diag=*/false);
  }
  return Columns;
}

size_t Network::outputOf(StringRef Action) const {
  auto It = find(Actions, Action);
  return It == Actions.end() || Layers.empty() ? 0 : It - Actions.begin();
}

Activations Network::logits(ArrayRef<float> Inputs) const {
  Activations Values = scale(*this, Inputs);
  for (const Layer &L : Layers) {
    bool AfterRelu = &L != &Layers.front();
    Activations Next(L.Bias.begin(), L.Bias.end());
    // Most inputs are 0, in no pattern that a branch could follow.
    SmallVector<unsigned, 320> Rows;
    Rows.resize_for_overwrite(Values.size());
    size_t Count = 0;
    for (size_t I = 0; I < Values.size(); ++I) {
      Rows[Count] = I;
      Count += AfterRelu ? Values[I] > 0 : Values[I] != 0;
    }
    addRows(L, Values, ArrayRef(Rows).take_front(Count), Next.data());
    Values = std::move(Next);
  }
  return Values;
}

float Network::margin(ArrayRef<float> Inputs) const {
  Activations Values = logits(Inputs);
  return Values[1] - Values[0];
}

} // namespace compiler_opt
