#include "Safety.h"
#include "InliningDependence.h"
#include "Keys.h"
#include "Ordinary.h"
#include "Pipeline.h"
#include "Placement.h"
#include "Server.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/GlobPattern.h"

using namespace llvm;

namespace compiler_opt {
namespace {

struct SafetyFacts {
  explicit SafetyFacts(const Module &M) : Profile(M) {}
  ProfileSummaryInfo Profile;
  StringMap<bool> IsKeptFast, IsSpecial;
  /// By name, since a deleted function's address may be used again.
  std::optional<StringSet<>> OnCycles, DependentOnInlining, InAssembly;
};
thread_local std::unique_ptr<SafetyFacts> CurrentFacts;

SafetyFacts &factsAbout(const Module &M) {
  if (!CurrentFacts)
    CurrentFacts = std::make_unique<SafetyFacts>(M);
  return *CurrentFacts;
}
SafetyFacts &factsAbout(const Function &F) {
  return factsAbout(*F.getParent());
}

bool decidesOnlyWhenCold() {
  // LLVM keeps the option's type to itself.
  enum class SkipPolicy { Never, IfCallerIsNotCold };
  static cl::Option *Option =
      cl::getRegisteredOptions().lookup("ml-inliner-skip-policy");
  return Option && static_cast<cl::opt<SkipPolicy> *>(Option)->getValue() !=
                       SkipPolicy::Never;
}

bool matchesKeepFast(const Function &F, ArrayRef<StringRef> Patterns) {
  std::string Whole = stableName(F), Plain = sourceName(F),
              Readable = demangle(Plain);
  StringRef Names[] = {Whole, Plain, Readable,
                       StringRef(Readable).rsplit('(').first};
  return any_of(Patterns, [&](StringRef Pattern) {
    std::optional<GlobPattern> Glob =
        expectedToOptional(GlobPattern::create(Pattern));
    return any_of(Names, [&](StringRef Name) {
      return Name == Pattern || (Glob && Glob->match(Name));
    });
  });
}

StringSet<> findTailCallCycles(Module &M) {
  CallGraph Graph(M);
  CallGraphNode *Unknown = Graph.getExternalCallingNode();
  TargetLibraryInfoImpl Library{Triple(M.getTargetTriple())};
  for (Function &F : M) {
    CallGraphNode *Node = Graph[&F];
    Node->removeAllCalledFunctions();
    LibFunc Which;
    if (F.isDeclaration() && !F.isIntrinsic() && !Library.getLibFunc(F, Which))
      Node->addCalledFunction(nullptr, Unknown);
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallInst>(&I);
          Call && !Call->isInlineAsm() && isInTailPosition(*Call)) {
        auto *Callee = dyn_cast<Function>(Call->getCalledOperand());
        Node->addCalledFunction(nullptr, Callee ? Graph[Callee] : Unknown);
      }
  }
  // A local function that only ordinary calls reach is not below `Unknown`.
  CallGraphNode Root(&Graph, nullptr);
  for (Function &F : M)
    Root.addCalledFunction(nullptr, Graph[&F]);
  StringSet<> Names;
  for (auto Cycle = scc_begin(&Root); !Cycle.isAtEnd(); ++Cycle)
    if (Cycle.hasCycle())
      for (CallGraphNode *Node : *Cycle)
        if (Node->getFunction())
          Names.insert(Node->getFunction()->getName());
  Root.removeAllCalledFunctions();
  return Names;
}

StringSet<> findWordsOfAssembly(const Module &M) {
  StringSet<> Words;
  auto Add = [&](StringRef Text) {
    auto IsOfName = [](char C) { return isAlnum(C) || C == '_'; };
    while (!(Text = Text.drop_until(IsOfName)).empty()) {
      Words.insert(Text.take_while(IsOfName));
      Text = Text.drop_while(IsOfName);
    }
  };
  Add(M.getModuleInlineAsm());
  for (const Function &F : M)
    for (const Instruction &I : instructions(F))
      if (const auto *Call = dyn_cast<CallBase>(&I);
          Call && Call->isInlineAsm())
        Add(cast<InlineAsm>(Call->getCalledOperand())->getAsmString());
  return Words;
}

bool isOffLimits(const Function &F) {
  SafetyFacts &Facts = factsAbout(F);
  if (F.hasOptNone())
    return true;
  const Request &R = *request();
  if (!R.Safety)
    return false;
  if (!R.Safety->AllFunctions &&
      (!F.hasOptSize() || F.hasFnAttribute(Attribute::Hot) ||
       Facts.Profile.isFunctionEntryHot(&F)))
    return true;
  if (R.Safety->KeepFast.empty())
    return false;
  auto [Entry, IsNew] = Facts.IsKeptFast.try_emplace(F.getName());
  if (IsNew)
    Entry->second = matchesKeepFast(F, R.Safety->KeepFast);
  return Entry->second;
}

bool isSpecial(const Function &F) {
  auto [Entry, IsNew] = factsAbout(F).IsSpecial.try_emplace(F.getName());
  if (IsNew || !F.hasName())
    Entry->second = isPlaced(F) || !hasOrdinaryEntry(F) || !hasOrdinaryBody(F);
  return Entry->second;
}

/// By our second -Oz, LLVM's own inliner has given these all that they need.
const StringSet<> &dependentOnInlining(const Module &M) {
  std::optional<StringSet<>> &Names = factsAbout(M).DependentOnInlining;
  if (!Names)
    Names = isRerunning() ? StringSet<>() : findDependentOnInlining(M);
  return *Names;
}

} // namespace

bool isKeptFast(const Function &F) {
  return isOffLimits(F) || (decidesOnlyWhenCold() &&
                            !factsAbout(F).Profile.isFunctionEntryCold(&F));
}

bool isLeftAlone(const Function &F) { return isKeptFast(F) || isSpecial(F); }

bool isOnlyKeptFast(const Function &F) {
  return isKeptFast(F) && !isSpecial(F) && !F.hasOptNone();
}

bool mustInlineAsLLVM(const Function &F) {
  return dependentOnInlining(*F.getParent()).contains(F.getName());
}

bool anyMustInlineAsLLVM(const Module &M) {
  return !dependentOnInlining(M).empty();
}

bool isLeftAlone(const CallBase &Call) {
  const Function &Caller = *Call.getCaller(),
                 &Callee = *Call.getCalledFunction();
  return mustInlineAsLLVM(Caller) || mustInlineAsLLVM(Callee) ||
         isLeftAlone(Caller, Callee);
}

bool isLeftAlone(const Function &Caller, const Function &Callee) {
  // The callee may have taken in a body that is not ordinary since it was seen.
  return isImportOfUnknownPlace(Callee) || !isOrdinaryEdge(Caller, Callee) ||
         !hasOrdinaryBody(Callee) || isLeftAlone(Caller) ||
         isOffLimits(Callee) || isSpecial(Callee);
}

bool isOnTailCallCycle(const Function &F) {
  SafetyFacts &Facts = factsAbout(F);
  if (!Facts.OnCycles)
    Facts.OnCycles = findTailCallCycles(*const_cast<Module *>(F.getParent()));
  return Facts.OnCycles->contains(F.getName());
}

bool isNamedInAssembly(const GlobalValue &G) {
  std::optional<StringSet<>> &Words = factsAbout(*G.getParent()).InAssembly;
  if (!Words)
    Words = findWordsOfAssembly(*G.getParent());
  return Words->contains(GlobalValue::dropLLVMManglingEscape(G.getName()));
}

bool isInTailPosition(const CallBase &Call) {
  const Value *Result = &Call;
  const Instruction *Next = Call.getNextNode();
  // Front ends leave a few blocks of clean-up between a call and the return.
  for (unsigned Jumps = 0; Next && Jumps < 8;) {
    if (const auto *Return = dyn_cast<ReturnInst>(Next))
      return !Return->getReturnValue() || Return->getReturnValue() == Result;
    if (Next->isTerminator() && Next->getNumSuccessors() == 1) {
      const BasicBlock *From = Next->getParent(), *To = Next->getSuccessor(0);
      for (const PHINode &Phi : To->phis())
        if (Phi.getIncomingValueForBlock(From) == Result)
          Result = &Phi;
      Next = &To->front();
      ++Jumps;
    } else if (isa<PHINode>(Next) || Next->isDebugOrPseudoInst() ||
               Next->isLifetimeStartOrEnd() ||
               (!Next->isTerminator() && !Next->mayHaveSideEffects())) {
      if (isa<CastInst>(Next) && Next->getOperand(0) == Result)
        Result = Next;
      Next = Next->getNextNode();
    } else {
      break;
    }
  }
  return false;
}

void forgetSafetyFacts() { CurrentFacts.reset(); }

} // namespace compiler_opt
