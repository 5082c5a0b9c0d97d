// Merges functions that are alike. One whose address the program can compare
// keeps that address, and passes its calls on.

#include "Guards.h"
#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#if LLVM_VERSION_MAJOR >= 21
#include "MergedBody.h"
#include "Repeats.h"
#include "Trial.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char MergeOption[] = "merge-similar";

#if LLVM_VERSION_MAJOR >= 21

constexpr size_t MaxMergeParameters = 4;
/// Each may make equal the callers of what the last one merged.
constexpr unsigned MaxFoldingRounds = 8;
/// A smaller function is no larger than the thunk that it would become.
constexpr unsigned MinMergedInstructions = 6;
/// Trials leave out the choices that are yet to be made.
constexpr int64_t MergeMargin = 8;

std::vector<Function *> listMergeable(Module &M) {
  auto IsCopiedForCall = [](const Argument &Parameter) {
    return Parameter.hasPassPointeeByValueCopyAttr();
  };
  auto IsSpecial = [](const BasicBlock &Block) {
    return Block.hasAddressTaken() || Block.getTerminatingMustTailCall();
  };
  std::vector<Function *> Functions;
  for (Function &F : M)
    if (F.hasLocalLinkage() && !isLeftAlone(F) && !F.hasComdat() &&
        !F.hasSection() && !F.isVarArg() && !F.hasPrefixData() &&
        !F.hasPrologueData() && !F.hasGC() && needsNoGuards(F) &&
        !F.callsFunctionThatReturnsTwice() && !isOnTailCallCycle(F) &&
        none_of(F.args(), IsCopiedForCall) && none_of(F, IsSpecial))
      Functions.push_back(&F);
  return Functions;
}

/// Whether no use of F could tell it from an equal function.
bool isReplaceable(Function &F) {
  F.removeDeadConstantUsers();
  return !isNamedInAssembly(F) && all_of(F.uses(), [&](const Use &U) {
    const auto *I = dyn_cast<Instruction>(U.getUser());
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (I && isLeftAlone(*I->getFunction()))
      return false;
    if (Call && Call->isCallee(&U))
      return true;
    return F.hasGlobalUnnamedAddr() && !isa<GlobalValue>(U.getUser()) &&
           none_of(U.getUser()->users(), [](const User *List) {
             return isa<GlobalValue>(List) &&
                    List->getName().starts_with("llvm.");
           });
  });
}

/// Returns the equal functions that are left for a linker to fold. It cannot do
/// so if they have landing pads.
DenseSet<const Function *> foldEqual(Module &M) {
  DenseSet<const Function *> Twins;
  bool HasFolded = true;
  for (unsigned Round = 0; HasFolded && Round < MaxFoldingRounds; ++Round) {
    HasFolded = false;
    Twins.clear();
    for (AlikeFunctions &Set : findAlike(listMergeable(M), 0)) {
      auto *Gone =
          std::stable_partition(Set.Members.begin(), Set.Members.end(),
                                [](Function *F) { return !isReplaceable(*F); });
      Function &Kept = *Set.Members.front();
      if (Gone > Set.Members.begin() + 1 && !Kept.hasPersonalityFn())
        Twins.insert(Set.Members.begin(), Gone);
      for (Function *F : make_range(std::max(Gone, Set.Members.begin() + 1),
                                    Set.Members.end())) {
        keepCommonPromises(Kept, *F);
        F->replaceAllUsesWith(&Kept);
        F->eraseFromParent();
        HasFolded = true;
      }
    }
    forgetSafetyFacts();
  }
  return Twins;
}

bool paysToMerge(ArrayRef<MachineCode> Members, ArrayRef<MachineCode> Thunks,
                 const MachineCode &Merged, const Triple &Target) {
  auto HasFailed = [](const MachineCode &Code) { return !Code.Bytes; };
  if (any_of(Members, HasFailed) || any_of(Thunks, HasFailed) ||
      HasFailed(Merged))
    return false;
  // An outliner would share much of what they have in common.
  std::vector<Repeats::Listing> Listings;
  for (auto [Number, Code] : enumerate(Members))
    Listings.push_back({Number + 1, Code.Outlinable});
  Repeats Repeated(Listings);
  const auto &Limits = request()->Safety;
  int64_t Gain = -int64_t(Merged.Bytes);
  DenseSet<uint64_t> Named;
  for (auto [Member, Thunk, Listing] : zip_equal(Members, Thunks, Listings)) {
    if (Limits &&
        Thunk.Frame + Merged.Frame > Member.Frame + Limits->MaxFrameGrowth)
      return false;
    Gain +=
        Member.Bytes - Repeated.outlinedBytes(Listing, Target) - Thunk.Bytes;
    Named.insert(Member.References.begin(), Member.References.end());
  }
  return Gain > MergeMargin && all_of(Merged.References, [&](uint64_t Symbol) {
           return Named.contains(Symbol);
         });
}

void mergeSimilar(Module &M, TargetMachine &TM, PassRunner &) {
  if (!request()->hasOption(MergeOption) || !mayCallRoutines(M, TM))
    return;
  DenseSet<const Function *> Twins = foldEqual(M);
  std::vector<Function *> Functions = listMergeable(M);
  erase_if(Functions, [&](const Function *F) {
    return Twins.contains(F) ||
           F->getInstructionCount() < MinMergedInstructions;
  });
  std::vector<AlikeFunctions> Sets = findAlike(Functions, MaxMergeParameters);
  std::vector<Variant> Variants;
  for (const AlikeFunctions &Set : Sets) {
    for (Function *Member : Set.Members)
      Variants.push_back({Member, {}, {}});
    Function &Merged = createMerged(Set);
    for (auto [Number, Member] : enumerate(Set.Members)) {
      Function *Thunk = Function::Create(Member->getFunctionType(),
                                         GlobalValue::InternalLinkage, "", &M);
      Thunk->copyAttributesFrom(Member);
      forwardToMerged(*Thunk, Merged, Set, Number);
      Variants.push_back({Thunk, {}, {}});
    }
    Variants.push_back({&Merged, {}, {}});
  }
  std::vector<MachineCode> Codes = TrialRunner(M, TM).run(Variants);
  size_t First = 0;
  for (const AlikeFunctions &Set : Sets) {
    size_t Count = Set.Members.size();
    for (const Variant &Thunk : ArrayRef(Variants).slice(First + Count, Count))
      Thunk.F->eraseFromParent();
    Function &Merged = *Variants[First + 2 * Count].F;
    if (paysToMerge(ArrayRef(Codes).slice(First, Count),
                    ArrayRef(Codes).slice(First + Count, Count),
                    Codes[First + 2 * Count], TM.getTargetTriple()))
      for (auto [Number, Member] : enumerate(Set.Members))
        forwardToMerged(*Member, Merged, Set, Number);
    else
      Merged.eraseFromParent();
    First += 2 * Count + 1;
  }
  forgetSafetyFacts();
}
#else
void mergeSimilar(Module &, TargetMachine &, PassRunner &) {}
#endif

Kind Merging([](Kind &K) {
  K.FinishModule = mergeSimilar;
  K.Turn = 1;
  K.OptionFromLLVM21 = MergeOption;
});

} // namespace
} // namespace compiler_opt
