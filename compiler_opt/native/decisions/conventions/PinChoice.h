// Chooses which parameter of each function to pin. Counts of the copies between
// registers give a first choice. The network for rewrites then foresees what
// each pin does to its function and to each caller, and has the last word.

#ifndef COMPILER_OPT_PINCHOICE_H
#define COMPILER_OPT_PINCHOICE_H

#include "Foresight.h"
#include "PinCounts.h"
#include "Pins.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include <map>

namespace compiler_opt {

class PinChooser {
public:
  /// All callers of the functions must be in sight. It starts from the pins
  /// that they have.
  PinChooser(const llvm::Triple &Target,
             llvm::ArrayRef<llvm::Argument *> Offered);

  void choose(const Foresight &Net);

  /// Whether an affected function is too large to describe.
  bool isTooLarge(const llvm::Function &F) const {
    return Flows.at(&F).Instructions > MaxDescribedInstructions;
  }
  /// Describes what the pin, rather than none, does to one affected function.
  RewriteSite siteOf(llvm::Function &Callee, int Pin, llvm::Function &In);
  const SiteDescriber &describer(llvm::Function &F) {
    return *described(F).Describer;
  }

  struct Callee {
    llvm::SmallVector<int, 4> Offered;
    llvm::SmallSetVector<llvm::Function *, 4> Affected;
    int Pin = NoPin;
  };
  llvm::MapVector<llvm::Function *, Callee> Callees;

private:
  struct Described {
    Flow Code;
    /// The numbers of its calls there, and of what they pass.
    llvm::DenseMap<const llvm::Value *, unsigned> Numbers;
    std::optional<SiteDescriber> Describer;
  };
  const Described &described(llvm::Function &F);
  /// Counts F as if `Callee` had that pin.
  PinCounts count(const llvm::Function &F, const llvm::Function &Callee,
                  int Pin) const;
  void guess();
  /// Gives each function in turn the pin with the most gain, if any has one.
  void sweep(unsigned Times,
             llvm::function_ref<float(llvm::Function &, int)> GainOf);

  PinCosts Costs;
  llvm::DenseMap<const llvm::Function *, ArgumentFlow> Flows;
  std::map<const llvm::Function *, Described> Descriptions;
};

} // namespace compiler_opt

#endif
