#include "Features.h"
#include "Growth.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Walking every use for every call would be quadratic.
constexpr int64_t MaxCountedUses = 256;
constexpr int64_t MaxExaminedUses = 48;

int64_t countUses(const Value &V, int64_t Limit) {
  int64_t Count = 0;
  for (auto It = V.use_begin(); It != V.use_end() && Count < Limit; ++It)
    ++Count;
  return Count;
}

const CallBase *asDirectCall(const Use &U) {
  const auto *Call = dyn_cast<CallBase>(U.getUser());
  return Call && Call->isCallee(&U) ? Call : nullptr;
}

bool takesAddress(const Use &U) {
  // Front ends leave dead constants behind, which bitcode does not keep.
  if (const auto *C = dyn_cast<Constant>(U.getUser()))
    return isa<GlobalValue>(C) || C->isConstantUsed();
  return !asDirectCall(U);
}

bool isAlloca(const Use &U) {
  return isa<AllocaInst>(U->stripInBoundsConstantOffsets());
}

void describeUses(const CallBase &Call,
                  function_ref<bool(const Function &)> WasRefusedIn,
                  SiteFeatures &S) {
  const Function &Callee = *Call.getCalledFunction();
  S.uses = countUses(Callee, MaxCountedUses);
  if (S.uses > MaxExaminedUses) {
    S.distinct_callers = S.uses_after_wrappers = S.uses;
    return;
  }
  S.uses = 0;
  SmallPtrSet<const Function *, 16> Callers;
  for (const Use &U : Callee.uses()) {
    const CallBase *Other = asDirectCall(U);
    if (!Other) {
      S.address_taken |= takesAddress(U);
      continue;
    }
    const Function &User = *Other->getCaller();
    bool IsWrapper =
        User.isDiscardableIfUnused() && &User.front() == &User.back();
    Callers.insert(&User);
    ++S.uses;
    S.uses_in_caller += &User == Call.getCaller();
    S.uses_as_invoke += isa<InvokeInst>(Other);
    S.uses_with_constants += any_of(
        Other->args(), [](const Use &A) { return isa<ConstantData>(A.get()); });
    S.uses_with_allocas += any_of(Other->args(), isAlloca);
    S.uses_in_shared += isShared(User);
    S.uses_in_std += isInStandardLibrary(User);
    S.uses_in_wrappers += IsWrapper;
    S.uses_after_wrappers += IsWrapper ? countUses(User, MaxExaminedUses) : 1;
    S.uses_refused += S.times_refused && WasRefusedIn(User);
  }
  S.distinct_callers = Callers.size();
}

/// Counts the calls, other than `Call`, that keep `Slot` in memory.
int64_t countOtherCalls(const Value &Slot, const CallBase &Call) {
  if (countUses(Slot, MaxExaminedUses) == MaxExaminedUses)
    return MaxExaminedUses;
  return count_if(Slot.users(), [&](const User *U) {
    return U != &Call && isa<CallBase>(U) && !isa<IntrinsicInst>(U);
  });
}

void describeArguments(const CallBase &Call, SiteFeatures &S) {
  for (const Argument &Parameter : Call.getCalledFunction()->args()) {
    unsigned Index = Parameter.getArgNo();
    const Value *V = Call.getArgOperand(Index);
    if (isa<Constant>(V)) {
      ++(isa<ConstantData>(V) ? S.number_arguments : S.global_arguments);
      S.constant_argument_uses += countUses(Parameter, MaxExaminedUses);
    } else if (isAlloca(Call.getArgOperandUse(Index))) {
      int64_t Others =
          countOtherCalls(*V->stripInBoundsConstantOffsets(), Call);
      S.alloca_other_calls = S.alloca_arguments++
                                 ? std::min(S.alloca_other_calls, Others)
                                 : Others;
    } else if (const auto *Own = dyn_cast<Argument>(V)) {
      S.forwarded_arguments += Own->getArgNo() == Index;
    }
    S.offset_arguments += isa<GetElementPtrInst>(V);
    S.loaded_arguments += isa<LoadInst>(V);
    S.memory_arguments +=
        Parameter.hasByValAttr() || Parameter.hasStructRetAttr();
  }
}

bool precedesReturn(const CallBase &Call) {
  const Instruction *Next = Call.getNextNode();
  while (Next && Next->isDebugOrPseudoInst())
    Next = Next->getNextNode();
  if (Next && Next->isTerminator() && Next->getNumSuccessors() == 1)
    Next = &*Next->getSuccessor(0)->getFirstNonPHIOrDbg();
  return isa_and_nonnull<ReturnInst>(Next);
}

} // namespace

void describeSite(const CallBase &Call,
                  function_ref<bool(const Function &)> WasRefusedIn,
                  SiteFeatures &S) {
  describeUses(Call, WasRefusedIn, S);
  describeArguments(Call, S);

  const Function &Caller = *Call.getCaller();
  S.caller_uses = countUses(Caller, MaxCountedUses);
  if (S.caller_uses <= MaxExaminedUses) {
    S.caller_uses = count_if(Caller.uses(), asDirectCall);
    S.caller_address_taken = any_of(Caller.uses(), takesAddress);
  }

  const BasicBlock &Block = *Call.getParent();
  S.is_invoke = isa<InvokeInst>(Call);
  S.is_tail = precedesReturn(Call);
  S.is_noreturn = Call.doesNotReturn();
  S.in_entry_block = Block.isEntryBlock();
  S.in_landing_pad = Block.isEHPad() || isa<ResumeInst>(Block.getTerminator());
  S.before_unreachable = isa<UnreachableInst>(Block.getTerminator());
  S.result_uses = countUses(Call, MaxExaminedUses);
  S.result_tested = any_of(Call.users(), [](const User *U) {
    return isa<CmpInst>(U) || (cast<Instruction>(U)->isTerminator() &&
                               !isa<CallBase, ReturnInst>(U));
  });
}

void appendExtendedNames(std::vector<std::string> &Names) {
#define APPEND(Name) Names.push_back(#Name);
  SITE_FIELDS(APPEND)
  GROWTH_FIELDS(APPEND)
#undef APPEND
#define APPEND(Name)                                                           \
  Names.insert(Names.end(), {"callee_" #Name, "caller_" #Name});
  SUMMARY_FIELDS(APPEND)
#undef APPEND
}

void appendExtendedValues(const SiteFeatures &Site,
                          const FunctionSummary &Callee,
                          const FunctionSummary &Caller,
                          std::vector<int64_t> &Values) {
#define APPEND(Name) Values.push_back(Site.Name);
  SITE_FIELDS(APPEND)
#undef APPEND
  Growth Estimate = estimateGrowth(Site, Callee);
#define APPEND(Name) Values.push_back(Estimate.Name);
  GROWTH_FIELDS(APPEND)
#undef APPEND
#define APPEND(Name) Values.insert(Values.end(), {Callee.Name, Caller.Name});
  SUMMARY_FIELDS(APPEND)
#undef APPEND
}

} // namespace compiler_opt
