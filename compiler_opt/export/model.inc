// An inlining model that compiler-opt exported, for LLVM_MLGO_MODELS.
//
// LLVM includes this inside a namespace, where only headers that it has
// included already will work. So the logarithm is written out.
#include <map>
#include <string>

class Model {
public:
  /// Where each feature's int64_t goes, and each embedding's floats, by LLVM's
  /// name for it.
  std::map<std::string, char *> reflectionMap;

  Model() {
    for (int I = 0; I < NumFeatures; ++I)
      if (Places[I] < 0)
        reflectionMap[Names[I]] = reinterpret_cast<char *>(&Features[I]);
    if (Dimensions > 0) {
      reflectionMap["callee_embedding"] = reinterpret_cast<char *>(Embeddings);
      reflectionMap["caller_embedding"] =
          reinterpret_cast<char *>(Embeddings + Dimensions);
    }
  }
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;

  /// Returns 1 to inline the call, and 0 to keep it.
  int64_t operator()() const {
    float Values0[@WIDTH@];
    for (int I = 0; I < NumFeatures; ++I) {
      int64_t Value = Places[I] < 0 ? Features[I]
                                    : int64_t(Embeddings[Places[I]] * @STEPS@);
      scale(I, static_cast<float>(Value), Values0);
    }
@LAYERS@
  }

private:
  static constexpr int NumFeatures = @NUM_FEATURES@;
  static constexpr int Dimensions = @DIMENSIONS@;
  int64_t Features[NumFeatures] = {};
  float Embeddings[2 * Dimensions + 1] = {};

@SCALE@

  /// A product of two floats is exact as a double, so the result is the same
  /// on a host that fuses multiplies and adds.
  template <int In, int Out>
  static void dense(const float (&Inputs)[In], const float (&Kernel)[In][Out],
                    const float (&Bias)[Out], bool Relu,
                    float (&Outputs)[Out]) {
    double Sums[Out] = {};
    for (int I = 0; I < In; ++I)
      if (Inputs[I] != 0)
        for (int J = 0; J < Out; ++J)
          Sums[J] += double(Inputs[I]) * double(Kernel[I][J]);
    for (int J = 0; J < Out; ++J) {
      float Sum = static_cast<float>(Sums[J]) + Bias[J];
      Outputs[J] = Relu && Sum < 0 ? 0 : Sum;
    }
  }

@CONSTANTS@
};
