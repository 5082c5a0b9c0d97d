// Where each kind of decision attaches itself to the compiler.

#ifndef COMPILER_OPT_PIPELINE_H
#define COMPILER_OPT_PIPELINE_H

#include "BuildContext.h"
#include "Moves.h"
#include "llvm/Passes/PassBuilder.h"

namespace compiler_opt {

/// Runs passes of our choosing, apart from the compiler's own pipeline and its
/// callbacks, which would instrument the code a second time.
class PassRunner {
public:
  explicit PassRunner(llvm::TargetMachine *TM);
  /// Each returns false, having done nothing, if this LLVM lacks a pass. The
  /// first passes over the functions that are left alone.
  bool run(llvm::Module &M, llvm::StringRef Passes);
  bool run(llvm::Function &F, llvm::StringRef Passes);
  bool knows(llvm::StringRef FunctionPasses);
  llvm::FunctionAnalysisManager &analyses() { return FAM; }

private:
  bool IsOnModule = false;
  llvm::PassInstrumentationCallbacks Instrumentation;
  llvm::PassBuilder Builder;
  llvm::LoopAnalysisManager LAM;
  llvm::FunctionAnalysisManager FAM;
  llvm::CGSCCAnalysisManager CGAM;
  llvm::ModuleAnalysisManager MAM;
};

struct CodeSteps;

/// A kind of decision defines one static object of this type, with the hooks
/// that it needs. They are called in this order.
struct Kind {
  /// For the compiler's pipeline, and for each PassRunner.
  void (*Attach)(llvm::PassBuilder &) = nullptr;
  /// Before any pass. ThinLTO's modules come here side by side.
  void (*StartModule)(llvm::Module &) = nullptr;
  /// As each inliner that the policy advises starts.
  void (*StartInlining)(llvm::Module &) = nullptr;
  /// When optimisation is over, and code is about to be generated.
  void (*FinishModule)(llvm::Module &, llvm::TargetMachine &,
                       PassRunner &) = nullptr;
  /// Whether that may also change a module that a script may place unseen.
  bool HoldsAnywhere = false;
  /// Those of a higher turn come later. They see what the others have marked.
  unsigned Turn = 0;
  /// Then for each function that the policy may change, and for its copies in
  /// trials. Those are in other modules, on any thread.
  void (*FinishFunction)(llvm::Function &, const Choices &,
                         PassRunner &) = nullptr;
  /// As the code generator is put together, if `OptionFromLLVM21` is on.
  void (*AddSteps)(CodeSteps &) = nullptr;
  /// Says whether this LLVM has what a rule's choice names.
  bool (*Lacks)(llvm::StringRef RuleKind, llvm::StringRef Choice,
                PassRunner &) = nullptr;
  /// An option of its own that earlier versions lack.
  llvm::StringRef OptionFromLLVM21;
  /// What the engine may try on a function.
  std::vector<Move> Moves;

  static std::vector<const Kind *> &all() {
    static std::vector<const Kind *> Kinds;
    return Kinds;
  }
  template <typename Fill> explicit Kind(Fill SetHooks) {
    SetHooks(*this);
    all().insert(llvm::upper_bound(
                     all(), Turn,
                     [](unsigned Own, const Kind *K) { return Own < K->Turn; }),
                 this);
  }
};

inline bool isPreLink(llvm::ThinOrFullLTOPhase Phase) {
  return Phase == llvm::ThinOrFullLTOPhase::FullLTOPreLink ||
         Phase == llvm::ThinOrFullLTOPhase::ThinLTOPreLink;
}

void start(llvm::Module &M, Stage Now, bool IsPreLink);

/// A module may be optimised several times: in its compile, in the link, and
/// once more by us. Named rules steer only the last time, so that nothing later
/// undoes what was measured. The inliner calls this as it starts. It is where a
/// server forks, if this is that time. It returns whether the policy may advise
/// this inliner at all.
bool startSteering(llvm::Module &M, bool IsPreLink);
bool isSteering();
/// Whether the passes that are running are our second -Oz.
bool isRerunning();

bool llvmLacks(llvm::StringRef RuleKind, llvm::StringRef Choice,
               PassRunner &Runner);

/// Passes go by the order of a value's uses, which a copy does not keep. This
/// gives F and its copies the same.
void sortUses(llvm::Function &F);

void applyChoices(llvm::Function &F, const Choices &Own, PassRunner &Runner);

/// Does all that follows the compiler's own optimisation of M.
void finish(llvm::Module &M, llvm::TargetMachine *TM, bool IsPreLink,
            bool IsMerged);

/// Prints the warning once a process.
void warnOnce(const llvm::Twine &Message);

/// A module pass that is a function.
struct Step : llvm::PassInfoMixin<Step> {
  using Body =
      std::function<void(llvm::Module &, llvm::ModuleAnalysisManager &)>;
  explicit Step(Body Run) : Run(std::move(Run)) {}
  /// `Run` invalidates what it changes.
  llvm::PreservedAnalyses run(llvm::Module &M,
                              llvm::ModuleAnalysisManager &MAM) {
    Run(M, MAM);
    return llvm::PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
  Body Run;
};

/// Returns the function that a function pass or a loop pass is about to see.
const llvm::Function *functionOf(const llvm::Any &Unit);

} // namespace compiler_opt

#endif
