#include "Advisor.h"
#include "Decider.h"
#include "Embeddings.h"
#include "FunctionSummary.h"
#include "Pipeline.h"
#include "Safety.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace compiler_opt {
namespace {

template <typename Analysis> auto resultGetter(FunctionAnalysisManager &FAM) {
  return [&FAM](Function &F) ->
         typename Analysis::Result & { return FAM.getResult<Analysis>(F); };
}

/// Asks what LLVM's default advisor asks, and keeps the cost that it saw.
Heuristic askHeuristic(CallBase &Call, FunctionAnalysisManager &FAM,
                       const InlineParams &Params) {
  Function &Caller = *Call.getCaller();
  auto *Profile =
      FAM.getResult<ModuleAnalysisManagerFunctionProxy>(Caller)
          .getCachedResult<ProfileSummaryAnalysis>(*Caller.getParent());
  auto TTIOf = resultGetter<TargetIRAnalysis>(FAM);
  Heuristic H;
  auto CostOf = [&](CallBase &Site) {
    InlineCost Cost =
        getInlineCost(Site, Params, TTIOf(*Site.getCalledFunction()),
                      resultGetter<AssumptionAnalysis>(FAM),
                      resultGetter<TargetLibraryAnalysis>(FAM),
                      resultGetter<BlockFrequencyAnalysis>(FAM), Profile);
    if (&Site == &Call && Cost.isVariable()) {
      H.IsFreeChoice = true;
      H.Cost = Cost.getCost() + Cost.getStaticBonusApplied();
      H.Threshold = Cost.getThreshold();
      H.NeedsLastCallBonus =
          Cost.getStaticBonusApplied() && H.Cost >= H.Threshold;
    }
    return Cost;
  };
  OptimizationRemarkEmitter &ORE =
      FAM.getResult<OptimizationRemarkEmitterAnalysis>(Caller);
  H.Inline = shouldInline(Call,
#if LLVM_VERSION_MAJOR >= 20
                          TTIOf(*Call.getCalledFunction()),
#endif
                          CostOf, ORE, Params.EnableDeferral.value_or(false))
                 .has_value();
  return H;
}

/// Advice that tells the Decider, and -Rpass=inline, when it was followed.
template <typename Base> class PolicyAdvice : public Base {
public:
  template <typename Advisor>
  PolicyAdvice(Advisor *From, CallBase &Call, OptimizationRemarkEmitter &ORE,
               Decider &D, Decider::Choice C)
      : Base(From, Call, ORE, C.Inline), D(D), C(C) {}

private:
  void recordInliningImpl() override {
    noteInlined();
    Base::recordInliningImpl();
  }
  void recordInliningWithCalleeDeletedImpl() override {
    noteInlined();
    Base::recordInliningWithCalleeDeletedImpl();
  }
  void noteInlined() {
    D.noteInlined(C, *this->Caller, *this->Callee);
    emitInlinedInto(this->ORE, this->DLoc, this->Block, *this->Callee,
                    *this->Caller, /*IsMandatory=*/false,
                    [](OptimizationRemark &Remark) {
                      Remark << " by the compiler-opt policy";
                    });
  }

  Decider &D;
  Decider::Choice C;
};

ArrayRef<TensorSpec> costTensors() {
#if LLVM_VERSION_MAJOR >= 22
  ArrayRef<TensorSpec> All = MLInlineAdvisor::getInitialFeatureMap();
#else
  ArrayRef<TensorSpec> All = FeatureMap;
#endif
  return All.take_front(InlineCostFeatures().size());
}

/// The fast advisor. Of LLVM's features it offers those of the cost analysis.
class DirectAdvisor : public InlineAdvisor {
public:
  DirectAdvisor(const Request &R, Log *Output, Module &M,
                FunctionAnalysisManager &FAM, const InlineParams &Params,
                InlineContext Context)
      : InlineAdvisor(M, FAM, Context), Params(Params),
        D(R, Output, FAM, featureNames(costTensors())),
        Allowance(int64_t(M.getInstructionCount()) / 2 + GrowthFloor) {}

private:
  // Compile time grows faster than a function does, so a policy that copies
  // freely can take minutes over a module. The heuristic takes over once half
  // the module, and this many instructions more, were copied against its
  // advice. Moving a callee into its last use is no copy.
  static constexpr int64_t GrowthFloor = 4000;

  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    Function &Callee = *Call.getCalledFunction();
    OptimizationRemarkEmitter &ORE = getCallerORE(Call);
    bool IsOurs = !isLeftAlone(Call);
    // Such a call has had LLVM's answer already.
    if (!IsOurs && isRerunning())
      return std::make_unique<InlineAdvice>(this, Call, ORE, false);
    Heuristic Default = askHeuristic(Call, FAM, Params);
    auto Features = [&]() -> std::optional<std::vector<int64_t>> {
      if (auto Costs = getInliningCostFeatures(
              Call, FAM.getResult<TargetIRAnalysis>(Callee),
              resultGetter<AssumptionAnalysis>(FAM)))
        return std::vector<int64_t>(Costs->begin(), Costs->end());
      return std::nullopt;
    };
    if (!IsOurs && Default.IsFreeChoice && !Default.Inline)
      D.noteForTrials(Call, Features, Default);
    std::optional<Decider::Choice> Asked;
    if (IsOurs && Default.IsFreeChoice && &Callee != Call.getCaller() &&
        Allowance > 0)
      Asked = D.decide(Call, Features, Default);
    if (!Asked)
      return std::make_unique<InlineAdvice>(this, Call, ORE, Default.Inline);
    Decider::Choice &C = *Asked;
    bool IsMove = Callee.isDiscardableIfUnused() && Callee.hasOneLiveUse();
    if (C.Inline && !Default.Inline && !IsMove)
      Allowance -= FAM.getResult<SummaryAnalysis>(Callee).instructions;
    return std::make_unique<PolicyAdvice<InlineAdvice>>(this, Call, ORE, D, C);
  }

  InlineParams Params;
  Decider D;
  int64_t Allowance;
};

/// Only owns the buffers that MLInlineAdvisor fills in.
class FeatureBuffers : public MLModelRunner {
public:
  FeatureBuffers(LLVMContext &Ctx, const std::vector<TensorSpec> &Specs)
      : MLModelRunner(Ctx, Kind::NoOp, Specs.size()) {
    for (size_t I = 0; I < Specs.size(); ++I)
      setUpBufferForTensor(I, Specs[I], nullptr);
  }

  static auto create(LLVMContext &Ctx) {
#if LLVM_VERSION_MAJOR >= 22
    return [&Ctx](const std::vector<TensorSpec> &Specs) {
      return std::make_unique<FeatureBuffers>(Ctx, Specs);
    };
#else
    return std::make_unique<FeatureBuffers>(Ctx, FeatureMap);
#endif
  }

private:
  void *evaluateUntyped() override {
    llvm_unreachable("getAdviceFromModel is overridden");
  }
};

/// LLVM's own ML advisor, so a policy sees the same call sites and features as
/// it would through the interactive channel or built into the compiler.
class StandardAdvisor : public MLInlineAdvisor {
public:
  StandardAdvisor(const Request &R, Log *Output, Module &M,
                  ModuleAnalysisManager &MAM, FunctionAnalysisManager &FAM,
                  const InlineParams &Params)
      : MLInlineAdvisor(M, MAM, FeatureBuffers::create(M.getContext()),
                        [&FAM, Params](CallBase &Call) {
                          return askHeuristic(Call, FAM, Params).Inline;
                        }),
        Params(Params), D(R, Output, FAM, featureNames(FeatureMap)) {}

private:
  /// Once the module has doubled, LLVM's advisor refuses every call.
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    if (!isForcedToStop() || isRerunning() || !isLeftAlone(Call))
      return MLInlineAdvisor::getAdviceImpl(Call);
    return std::make_unique<InlineAdvice>(
        this, Call, getCallerORE(Call), askHeuristic(Call, FAM, Params).Inline);
  }

  std::unique_ptr<MLInlineAdvice>
  getAdviceFromModel(CallBase &Call, OptimizationRemarkEmitter &ORE) override {
    std::vector<int64_t> Values = featureValues(FeatureMap, *ModelRunner);
    Heuristic Default = askHeuristic(Call, FAM, Params);
    if (isLeftAlone(Call))
      return std::make_unique<MLInlineAdvice>(this, Call, ORE,
                                              Default.Inline && !isRerunning());
    Decider::Choice C =
        *D.decide(Call, [&] { return std::optional(Values); }, Default);
    return std::make_unique<PolicyAdvice<MLInlineAdvice>>(this, Call, ORE, D,
                                                          C);
  }

  InlineParams Params;
  Decider D;
};

} // namespace

InlineAdvisor *makeAdvisor(const Request &R, Log *Output, Module &M,
                           ModuleAnalysisManager &MAM,
                           FunctionAnalysisManager &FAM,
                           const InlineParams &Params, InlineContext Context) {
  if (!R.has(InlinerFlag::Standard))
    return new DirectAdvisor(R, Output, M, FAM, Params, Context);
  loadVocabulary(R.Inlining.Vocabulary, M, MAM);
  return new StandardAdvisor(R, Output, M, MAM, FAM, Params);
}

} // namespace compiler_opt
