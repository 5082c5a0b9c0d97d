#include "Foresight.h"
#include <cmath>

using namespace llvm;

namespace compiler_opt {

float Prospect::net() const {
  constexpr float LossAversion = 1.1, CautionBytes = 0.1;
  return Gain - LossAversion * Loss - CautionBytes;
}

Foresight::Foresight(const Network &Net)
    : Net(Net), Columns(Net.columnsIn(siteFeatureNames())) {
  for (StringRef Name : rewriteNames())
    Outputs.push_back({Net.outputOf(Name.str() + " gain"),
                       Net.outputOf(Name.str() + " loss")});
}

Prospect Foresight::of(const RewriteSite &S,
                       const SiteDescriber &Describer) const {
  if (!knows(S.Kind))
    return {};
  std::vector<float> Features = Describer.features(S);
  SmallVector<float, 320> Inputs;
  for (size_t Column : Columns)
    Inputs.push_back(Features[Column]);
  Network::Activations Logits = Net.logits(Inputs);
  auto Bytes = [&](size_t Output) {
    return std::exp(std::min(Logits[Output] - Logits[0], 10.f));
  };
  auto [Gain, Loss] = Outputs[size_t(S.Kind)];
  return {Bytes(Gain), Bytes(Loss)};
}

} // namespace compiler_opt
