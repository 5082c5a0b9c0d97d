#include "Network.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/ErrorHandling.h"
#include <algorithm>
#include <cmath>

using namespace llvm;

namespace compiler_opt {
namespace {

using Activations = Network::Activations;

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
    if (Net.Kind == Network::Scaling::Log && X != 0)
      X = std::copysign(std::log1p(std::fabs(X)), X);
    Inputs[I] = (X - Row[0]) * Row[1];
  }
  return Inputs;
}

// Each output adds its terms in one fixed order, so vectorising this loop
// cannot change a decision, and builds are the same on every machine.
void addScaled(float *__restrict Sums, const float *__restrict Row, float Scale,
               size_t Width) {
  for (size_t J = 0; J < Width; ++J)
    Sums[J] += Scale * Row[J];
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
    for (size_t I = 0; I < Values.size(); ++I)
      if (AfterRelu ? Values[I] > 0 : Values[I] != 0)
        addScaled(Next.data(), &L.Kernel[I * Next.size()], Values[I],
                  Next.size());
    Values = std::move(Next);
  }
  return Values;
}

float Network::margin(ArrayRef<float> Inputs) const {
  Activations Values = logits(Inputs);
  return Values[1] - Values[0];
}

} // namespace compiler_opt
