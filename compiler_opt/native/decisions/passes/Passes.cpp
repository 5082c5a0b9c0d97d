// Skips optional passes, and adds others, one function at a time.

#include "Keys.h"
#include "Pipeline.h"
#include "PushedArguments.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/InitializePasses.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// As an attribute, a choice is part of the function's fingerprint.
constexpr char SkipAttribute[] = "compiler-opt-skip";

bool isListed(StringRef List, StringRef Word) {
  return is_contained(split(List, ','), Word);
}

const PassInfo *findLegacyPass(StringRef Argument) {
  PassRegistry &Registry = *PassRegistry::getPassRegistry();
  initializeCodeGen(Registry);
  initializeScalarOpts(Registry);
  return Registry.getPassInfo(Argument);
}

/// The code generator asks this before each of its optional passes.
class SkippingGate : public OptPassGate {
public:
  explicit SkippingGate(const Module &M) : M(M) {}
  bool isEnabled() const override { return true; }

#if LLVM_VERSION_MAJOR >= 21
  bool shouldRunPass(StringRef Pass, StringRef Unit) const override {
#else
  bool shouldRunPass(StringRef Pass, StringRef Unit) override {
#endif
    const Function *F = nullptr;
    if (Unit == "loop") {
      F = functionOfLoops();
    } else if (Unit.consume_front("function (") && Unit.consume_back(")")) {
      F = M.getFunction(Unit);
      PastLoops = isCalled(Pass, "consthoist") ? F : PastLoops;
    }
    if (!F || !F->hasFnAttribute(SkipAttribute))
      return true;
    return none_of(
        split(F->getFnAttribute(SkipAttribute).getValueAsString(), ','),
        [&](StringRef Argument) { return isCalled(Pass, Argument); });
  }

private:
  /// A loop pass does not say which function it is in. Functions come in the
  /// module's order, and constant hoisting follows the loop passes of each.
  const Function *functionOfLoops() const {
    auto Next = std::find_if(
        PastLoops ? std::next(PastLoops->getIterator()) : M.begin(), M.end(),
        [](const Function &F) { return !F.isDeclaration(); });
    return Next == M.end() ? nullptr : &*Next;
  }

  /// LLVM asks by a pass's description or, from 22 on, mostly by its argument.
  bool isCalled(StringRef Pass, StringRef Argument) const {
    auto [Entry, IsNew] = Descriptions.try_emplace(Argument);
    if (IsNew)
      if (const PassInfo *Info = findLegacyPass(Argument);
          Info && Info->getNormalCtor())
        Entry->second =
            std::unique_ptr<llvm::Pass>(Info->createPass())->getPassName();
    return Pass == Argument || Pass == Entry->second;
  }

  const Module &M;
  mutable const Function *PastLoops = nullptr;
  mutable StringMap<std::string> Descriptions;
};

/// Lays blocks out in reverse post-order, from which block placement starts.
struct OrderBlocks : PassInfoMixin<OrderBlocks> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    BasicBlock *Last = nullptr;
    for (BasicBlock *Block : ReversePostOrderTraversal<Function *>(&F)) {
      if (Last)
        Block->moveAfter(Last);
      Last = Block;
    }
    return PreservedAnalyses::none();
  }
};

struct DropJumpTables : PassInfoMixin<DropJumpTables> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    if (any_of(F, [](BasicBlock &Block) {
          return isa<SwitchInst>(Block.getTerminator());
        }))
      F.addFnAttr("no-jump-tables", "true");
    return PreservedAnalyses::all();
  }
};

/// On x86, a large frame takes fewer bytes to address from its frame pointer.
struct KeepFramePointer : PassInfoMixin<KeepFramePointer> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    if (!F.hasFnAttribute(Attribute::Naked))
      F.addFnAttr("frame-pointer", "all");
    return PreservedAnalyses::all();
  }
};

bool parseOurPass(StringRef Name, FunctionPassManager &Passes,
                  ArrayRef<PassBuilder::PipelineElement>) {
  if (Name == "order-blocks")
    Passes.addPass(OrderBlocks());
  else if (Name == "keep-frame-pointer")
    Passes.addPass(KeepFramePointer());
  else if (Name == "drop-jump-tables")
    Passes.addPass(DropJumpTables());
  else
    return false;
  return true;
}

struct SkipRecord {
  uint64_t Function;
  uint32_t Pass, IsSkipped;
};

/// Turns "llvm::GVNPass" into "gvn".
std::string irPassWord(StringRef Class) {
  Class.consume_front("llvm::");
  Class.consume_back("Pass");
  return Class.lower();
}

void attachIrSkipping(PassInstrumentationCallbacks &Callbacks) {
  // The function that the running pass is on, if that pass is to be logged.
  static thread_local std::optional<SkipRecord> Running;
  Callbacks.registerShouldRunOptionalPassCallback(
      [](StringRef Class, Any Unit) {
        const Request &R = *request();
        bool Logs = output() && !R.LoggedPasses.empty();
        Running.reset();
        const Function *F = isSteering() && (Logs || R.hasRules("skip-ir"))
                                ? functionOf(Unit)
                                : nullptr;
        if (!F || isLeftAlone(*F) || mustInlineAsLLVM(*F))
          return true;
        std::string Word = irPassWord(Class);
        bool Skips = isListed(R.choice(*F, "skip-ir"), Word);
        ArrayRef<StringRef> Logged = R.LoggedPasses;
        // A tail call is marked only where earlier passes have cleared the way.
        if (auto It = find(Logged, Word);
            Logs && It != Logged.end() && !isOnTailCallCycle(*F)) {
          Running = {loggedKey(*F), uint32_t(It - Logged.begin()), Skips};
          if (Skips)
            output()
                ->table<SkipRecord>(tables::PassesDecisions)
                .push_back(*std::exchange(Running, {}));
        }
        return !Skips;
      });
  Callbacks.registerAfterPassCallback(
      [](StringRef, Any, const PreservedAnalyses &Preserved) {
        if (std::optional<SkipRecord> Ran = std::exchange(Running, {});
            Ran && !Preserved.areAllPreserved())
          output()->table<SkipRecord>(tables::PassesDecisions).push_back(*Ran);
      });
}

/// On these targets LLVM repairs the unwind table only after the prologue's
/// block, so a block with a frame must not come before that one. Any choice may
/// change the order, and none can displace a prologue in the entry block.
bool needsPrologueInEntry(const Function &F, const Choices &Own) {
  Triple Target(F.getParent()->getTargetTriple());
  return (Target.isAArch64() || Target.isRISCV()) &&
         F.needsUnwindTableEntry() &&
         any_of(Own, [](const auto &Choice) { return !Choice.second.empty(); });
}

void choosePasses(Function &F, const Choices &Own, PassRunner &Runner) {
  std::string Added = Own.lookup("add"), Skipped = Own.lookup("skip");
  if (!Added.empty() && !Runner.run(F, Added))
    warnOnce("not adding " + Added + ", since this LLVM lacks one of them");
  if (request()->hasOption("store-arguments") && losesByPushingArguments(F))
    Skipped += Skipped.empty() ? "x86-cf-opt" : ",x86-cf-opt";
  if (needsPrologueInEntry(F, Own))
    Skipped += Skipped.empty() ? "shrink-wrap" : ",shrink-wrap";
  if (Skipped.empty())
    return;
  F.addFnAttr(SkipAttribute, Skipped);
  // The gate must last as long as the context. -opt-bisect-limit's stays.
  if (!F.getContext().getOptPassGate().isEnabled())
    F.getContext().setOptPassGate(*new SkippingGate(*F.getParent()));
}

Kind Passes([](Kind &K) {
  K.Attach = [](PassBuilder &Builder) {
    Builder.registerPipelineParsingCallback(parseOurPass);
    if (PassInstrumentationCallbacks *Callbacks =
            Builder.getPassInstrumentationCallbacks())
      attachIrSkipping(*Callbacks);
  };
  K.FinishFunction = choosePasses;
  K.Lacks = [](StringRef RuleKind, StringRef Choice, PassRunner &Runner) {
    if (RuleKind == "skip")
      return !all_of(split(Choice, ','), findLegacyPass);
    return RuleKind == "add" && !Choice.empty() && !Runner.knows(Choice);
  };
});

} // namespace
} // namespace compiler_opt
