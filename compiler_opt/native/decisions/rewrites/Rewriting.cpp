// Puts rewriting into the code generator: once when the IR is final, and once
// when LLVM has done with moving machine instructions between blocks.

#include "Rewriting.h"
#include "Pipeline.h"
#include "Rewriter.h"
#include "Safety.h"
#include "Server.h"
#include "llvm/IR/InstIterator.h"
#if LLVM_VERSION_MAJOR >= 21
#include "IRCode.h"
#include "MachineNames.h"
#include "MachineValues.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

// As an attribute, a choice is part of the function's fingerprint.
constexpr char RewriteAttribute[] = "compiler-opt-rewrite";
// Copies in trials cannot tell that they may recurse by tail calls.
constexpr char RecursionAttribute[] = "compiler-opt-tail-recursive";
constexpr bool HasRewrites = LLVM_VERSION_MAJOR >= 21;

#if LLVM_VERSION_MAJOR >= 21

StringRef rewritesOf(const Function &F) {
  return F.getFnAttribute(RewriteAttribute).getValueAsString();
}

struct RewriteIR : FunctionPass {
  static inline char ID;
  RewriteIR() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "Rewrite IR"; }
  bool runOnFunction(Function &F) override {
    if (!F.hasFnAttribute(RewriteAttribute))
      return false;
    IRCode Code(F);
    return rewrite(F, Code, 0, rewritesOf(F), Net);
  }
  Foresight Net{request()->RewriteNet};
};

struct RewriteMachineCode : MachineFunctionPass {
  static inline char ID;
  RewriteMachineCode() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Rewrite machine code"; }
  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getFunction().hasFnAttribute(RewriteAttribute))
      return false;
    MachineValues Code(MF);
    return rewrite(MF.getFunction(), Code, 1, rewritesOf(MF.getFunction()),
                   Net);
  }
  Foresight Net{request()->RewriteNet};
};

RegisterTargetPassConfigCallback AddRewriting([](TargetMachine &TM,
                                                 PassManagerBase &,
                                                 TargetPassConfig *Config) {
  const Triple &Target = TM.getTargetTriple();
  AnalysisID Preparation = passNamed("codegenprepare");
  bool IsKnown = Target.isX86() || Target.isAArch64() || Target.isThumb() ||
                 Target.isRISCV();
  if (!IsKnown || !Target.isOSBinFormatELF() || !Preparation || !request() ||
      !(isServing() || request()->mayChoose(RewriteKind)))
    return;
  Config->insertPass(Preparation, new RewriteIR);
  Config->insertPass(&PeepholeOptimizerLegacyID, new RewriteMachineCode);
});

/// Whether its control flow is all in its branches, and its calls may move.
bool mayRewrite(const Function &F) {
  return F.getInstructionCount() <= MaxDescribedInstructions && !F.hasGC() &&
         !F.hasFnAttribute(RecursionAttribute) &&
         !F.hasFnAttribute(Attribute::StrictFP) &&
         !F.hasFnAttribute(Attribute::SpeculativeLoadHardening) &&
         none_of(instructions(F), [](const Instruction &I) {
           const auto *Call = dyn_cast<CallBase>(&I);
           return I.getParent()->hasAddressTaken() ||
                  (I.isEHPad() && !isa<LandingPadInst>(I)) ||
                  (Call && (Call->isInlineAsm() || Call->isMustTailCall()));
         });
}
#else
bool mayRewrite(const Function &) { return false; }
#endif

Kind Rewrites([](Kind &K) {
  K.Moves = {{RewriteKind, LearnedRewrites, Move::Toggle, 0.5},
             {RewriteKind, "2", Move::Reseed, 1.0}};
  K.HoldsAnywhere = true;
  K.FinishModule = [](Module &M, TargetMachine &, PassRunner &) {
    if (isServing() || request()->mayChoose(RewriteKind))
      for (Function &F : M)
        if (!F.isDeclaration() && isOnTailCallCycle(F))
          F.addFnAttr(RecursionAttribute);
  };
  K.FinishFunction = [](Function &F, const Choices &Own, PassRunner &) {
    if (std::string Choice = Own.lookup(RewriteKind);
        !Choice.empty() && mayRewrite(F))
      F.addFnAttr(RewriteAttribute, Choice);
  };
  K.Lacks = [](StringRef RuleKind, StringRef, PassRunner &) {
    return RuleKind == RewriteKind && !HasRewrites;
  };
});

} // namespace

} // namespace compiler_opt
