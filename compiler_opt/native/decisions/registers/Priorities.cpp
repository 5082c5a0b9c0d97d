// Changes the order in which the register allocator takes a function's live
// ranges. Any order is correct; it decides who gets the registers with short
// encodings, and who is split or spilled.

#include "Keys.h"
#include "Pipeline.h"
#include "Server.h"
#if __has_include("llvm/Target/RegisterTargetPassConfigCallback.h")
#define COMPILER_OPT_HAS_PRIORITIES
#include "llvm/CodeGen/LiveInterval.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

// RegAllocPriorityAdvisor's constructor, which conda-forge's libLLVM does not
// export. A weak reference lets the plugin load there.
extern "C" __attribute__((weak)) void advisorConstructor() __asm__(
    "_ZN4llvm23RegAllocPriorityAdvisorC2ERKNS_15MachineFunctionERKNS_"
    "8RAGreedyEPNS_11SlotIndexesE");
__asm__(".weak _ZN4llvm23RegAllocPriorityAdvisorC2ERKNS_15MachineFunctionERKNS_"
        "8RAGreedyEPNS_11SlotIndexesE");
// Volatile, because the compiler may take the constructor itself to exist.
static void (*volatile AdvisorConstructor)() = advisorConstructor;
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

// As an attribute, a choice is part of the function's fingerprint.
constexpr char PriorityAttribute[] = "compiler-opt-priorities";

#ifdef COMPILER_OPT_HAS_PRIORITIES

/// Applies the steps of a choice in turn, on top of LLVM's priority. Stored
/// rules name them, so what a step does never changes.
class SteppedAdvisor : public RegAllocPriorityAdvisor {
public:
  SteppedAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                 SlotIndexes *Indexes, StringRef Choice)
      : RegAllocPriorityAdvisor(MF, RA, Indexes), Default(MF, RA, Indexes) {
    Choice.split(Steps, ',');
  }

  unsigned getPriority(const LiveInterval &Range) const override {
    unsigned Priority =
        static_cast<const RegAllocPriorityAdvisor &>(Default).getPriority(
            Range);
    // Without the top bit, a range waits until the others have their registers.
    if (!(Priority & Top) || Range.empty())
      return Priority;
    for (StringRef Step : Steps)
      Priority = Top | apply(Step, Range, Priority & ~Top);
    return Priority;
  }

private:
  static constexpr unsigned Top = 1u << 31, Hinted = 1u << 30;

  unsigned apply(StringRef Step, const LiveInterval &Range,
                 unsigned Priority) const {
    unsigned Uses = std::min<size_t>(
        range_size(MRI->reg_nodbg_operands(Range.reg())), 1023);
    unsigned Length =
        std::min(Range.getSize() / SlotIndex::InstrDist, 0xfffffu);
    if (Step == "most-used")
      return Uses << 20 | Length;
    if (Step == "hinted-most-used")
      return (Priority & Hinted) | Uses << 20 | Length;
    if (Step == "densest")
      return (Uses << 20) / (Length + 4);
    if (Step == "shortest")
      return (Priority & Hinted) | (0xfffff - Length);

    // "P:SEED" gives P per cent of the ranges a random priority. A range goes
    // by where it starts, which debug information does not change.
    auto [Share, Seed] = Step.split(':');
    unsigned Percent = 0;
    Share.getAsInteger(10, Percent);
    uint64_t Start = Indexes->getZeroIndex().distance(Range.beginIndex());
    uint64_t Random = mix(xxh3_64bits(Seed), Start);
    if (Random % 100 >= Percent)
      return Priority;
    // Half go among the first, and the rest among the last.
    return Random >> (Random & 1024 ? 33 : 54);
  }

  DefaultPriorityAdvisor Default;
  SmallVector<StringRef, 8> Steps;
};

struct PriorityProvider : RegAllocPriorityAdvisorProvider {
  PriorityProvider() : RegAllocPriorityAdvisorProvider(AdvisorMode::Default) {}
  std::unique_ptr<RegAllocPriorityAdvisor>
  getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
             SlotIndexes &Indexes) override {
    Attribute Choice = MF.getFunction().getFnAttribute(PriorityAttribute);
    if (!Choice.isValid())
      return std::make_unique<DefaultPriorityAdvisor>(MF, RA, &Indexes);
    return std::make_unique<SteppedAdvisor>(MF, RA, &Indexes,
                                            Choice.getValueAsString());
  }
};

struct PriorityAnalysis : RegAllocPriorityAdvisorAnalysisLegacy {
  PriorityAnalysis()
      : RegAllocPriorityAdvisorAnalysisLegacy(AdvisorMode::Default) {
    Provider = std::make_unique<PriorityProvider>();
  }
};

RegisterTargetPassConfigCallback AddPriorities([](TargetMachine &,
                                                  PassManagerBase &Manager,
                                                  TargetPassConfig *) {
  cl::Option *Own =
      cl::getRegisteredOptions().lookup("regalloc-enable-priority-advisor");
  if (AdvisorConstructor && request() && request()->mayChoose("registers") &&
      !(Own && Own->getNumOccurrences()))
    Manager.add(new PriorityAnalysis);
});
const bool HasPriorities = AdvisorConstructor != nullptr;
#else
constexpr bool HasPriorities = false;
#endif

Kind Registers([](Kind &K) {
  // The allocator is right in any order. It could only fail to find the
  // registers for a large statement of assembly, and a function with one is not
  // ordinary (Ordinary.h).
  K.Moves = {{"registers", "most-used", Move::Restart, 1.5},
             {"registers", "hinted-most-used", Move::Restart, 1.5},
             {"registers", "densest", Move::Restart, 1.0},
             {"registers", "shortest", Move::Restart, 0.8},
             {"registers", "5", Move::Reseed, 0.3},
             {"registers", "30", Move::Reseed, 0.5},
             {"registers", "", Move::Drop, 0.05}};
  K.FinishFunction = [](Function &F, const Choices &Own, PassRunner &) {
    std::string Choice = Own.lookup("registers");
    if (!Choice.empty() && HasPriorities)
      F.addFnAttr(PriorityAttribute, Choice);
    else if (!Choice.empty() && request()->HasOwnRules)
      warnOnce("skipping the register priorities, which need LLVM 21 or later "
               "and a libLLVM that exports its advisor");
  };
  K.Lacks = [](StringRef RuleKind, StringRef, PassRunner &) {
    return RuleKind == "registers" && !HasPriorities;
  };
});

} // namespace
} // namespace compiler_opt
