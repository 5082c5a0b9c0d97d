#include "LateInlining.h"
#include "Safety.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char MarginTag[] = "compiler_opt.margin";

// Stored rules were measured with these, so they never change. None makes a
// call to the C library out of a loop.
constexpr char Simplification[] =
    "sroa<modify-cfg>,early-cse<memssa>,jump-threading,correlated-propagation,"
    "simplifycfg,instcombine<no-verify-fixpoint>,gvn,dse,adce,"
    "simplifycfg<hoist-common-insts;sink-common-insts>,"
    "instcombine<no-verify-fixpoint>,tailcallelim";

/// Asks what LLVM's inliner does, bar the cost. It leaves alone a call that
/// would bring a variable-length array to a caller's loop.
bool canInline(CallBase &Call, FunctionAnalysisManager &FAM) {
  Function &Callee = *Call.getCalledFunction();
  std::optional<InlineResult> Forced = getAttributeBasedInliningDecision(
      Call, &Callee, FAM.getResult<TargetIRAnalysis>(Callee),
      [&](Function &F) -> const TargetLibraryInfo & {
        return FAM.getResult<TargetLibraryAnalysis>(F);
      });
  return (!Forced || Forced->isSuccess()) &&
         isInlineViable(Callee).isSuccess() &&
         none_of(instructions(Callee), [](const Instruction &I) {
           const auto *Slot = dyn_cast<AllocaInst>(&I);
           const auto *Inner = dyn_cast<CallBase>(&I);
           return (Slot && !Slot->isStaticAlloca()) ||
                  (Inner && Inner->cannotDuplicate());
         });
}

} // namespace

void inlineLate(Function &F, const CalleeBodies &Bodies, PassRunner &Runner) {
  if (Bodies.empty())
    return;
  // Each call, and the functions whose bodies brought it here.
  std::vector<std::pair<WeakVH, SmallVector<const Function *, 4>>> Calls;
  for (Instruction &I : instructions(F))
    if (isa<CallBase>(I))
      Calls.push_back({&I, {}});
  bool HasChanged = false;
  for (size_t Next = 0; Next < Calls.size(); ++Next) {
    auto [Handle, Origins] = Calls[Next];
    auto *Call = cast_or_null<CallBase>(Handle);
    Function *Callee = Call ? Call->getCalledFunction() : nullptr;
    Function *Body = Callee ? Bodies.lookup(Callee) : nullptr;
    if (!Body || is_contained(Origins, Callee))
      continue;
    Call->setCalledFunction(Body);
    InlineFunctionInfo Result(nullptr, nullptr, nullptr, nullptr,
                              /*UpdateProfile=*/false);
    if (!canInline(*Call, Runner.analyses()) ||
        !InlineFunction(*Call, Result, /*MergeAttributes=*/true).isSuccess()) {
      Call->setCalledFunction(Callee);
      continue;
    }
    HasChanged = true;
    Origins.push_back(Callee);
    for (CallBase *Inner : Result.InlinedCallSites)
      Calls.push_back({Inner, Origins});
  }
  Runner.analyses().clear();
  if (HasChanged) {
    sortUses(F);
    Runner.run(F, Simplification);
  }
}

void inlineLate(ArrayRef<Variant> Variants, PassRunner &Runner) {
  DenseSet<const Function *> Callers;
  for (const Variant &V : Variants)
    if (!V.Inlined.empty())
      Callers.insert(V.F);
  DenseMap<const Function *, Function *> Originals;
  for (const Variant &V : Variants)
    for (Function *Callee : V.Inlined)
      if (Callers.contains(Callee) && !Originals.contains(Callee)) {
        ValueToValueMapTy Map;
        Originals[Callee] = CloneFunction(Callee, Map);
      }
  for (const Variant &V : Variants) {
    CalleeBodies Bodies;
    for (Function *Callee : V.Inlined)
      Bodies[Callee] = Originals.contains(Callee) ? Originals[Callee] : Callee;
    inlineLate(*V.F, Bodies, Runner);
  }
  for (auto [Callee, Original] : Originals)
    Original->eraseFromParent();
}

/// A tail call between two functions of one recursion is what keeps its stack
/// bounded, and a callee's locals can stand in the way of any.
bool mayInlineLate(const Function &Caller, const Function &Callee) {
  if (&Caller == &Callee || Callee.isDeclaration() ||
      Callee.hasFnAttribute(Attribute::NoInline) || isLeftAlone(Caller, Callee))
    return false;
  return !isOnTailCallCycle(Caller) ||
         (!isOnTailCallCycle(Callee) &&
          !Callee.getAttributes().hasAttrSomewhere(Attribute::ByVal) &&
          none_of(Callee.getEntryBlock(), IsaPred<AllocaInst>));
}

void noteMargin(CallBase &Call, float Margin) {
  LLVMContext &Context = Call.getContext();
  Constant *Value = ConstantFP::get(Type::getFloatTy(Context), Margin);
  Call.setMetadata(MarginTag,
                   MDNode::get(Context, ConstantAsMetadata::get(Value)));
}

std::optional<float> notedMargin(const CallBase &Call) {
  const MDNode *Note = Call.getMetadata(MarginTag);
  if (!Note)
    return std::nullopt;
  return mdconst::extract<ConstantFP>(Note->getOperand(0))
      ->getValueAPF()
      .convertToFloat();
}

} // namespace compiler_opt
