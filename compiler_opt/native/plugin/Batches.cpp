#include "Batches.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/IR/LegacyPassManagers.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// A batch adds under half to the compiler's memory: it has this many of the
/// IR's instructions, or one such part of the module, whichever is more.
constexpr unsigned LeastBatch = 40000, MaxBatches = 5;

template <typename Base> struct CodePass : Base {
  static inline char ID;
  CodePass() : Base(ID) {}
  StringRef getPassName() const override { return "Hold machine code"; }
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineModuleInfoWrapperPass>();
    Usage.setPreservesAll();
  }
  MachineModuleInfo &info() {
    return this->template getAnalysis<MachineModuleInfoWrapperPass>().getMMI();
  }
};

struct StartSecondPart : CodePass<FunctionPass> {
  bool runOnFunction(Function &F) override {
    for (Function *Each : reverse(Hidden))
      F.getParent()->getFunctionList().push_front(Each);
    Hidden.clear();
    // This part adds retpolines. It writes all of their code, but expects the
    // first part to have given each a block.
    if (MachineFunction *MF = info().getMachineFunction(F); MF && MF->empty()) {
      MF->push_back(MF->CreateMachineBasicBlock(&F.front()));
      MF->getRegInfo().freezeReservedRegs();
      MF->getRegInfo().leaveSSA();
    }
    return true;
  }

  FPPassManager &passes() {
    return static_cast<FPPassManager &>(getResolver()->getPMDataManager());
  }

  /// A further pass over the module would split it again.
  bool emits() {
    FPPassManager &Own = passes();
    Pass *Last = Own.getContainedPass(Own.getNumContainedPasses() - 1);
    return Last->getPassName() == "Free MachineFunction";
  }

  /// LLVM would run this part on every function. So those that are emitted
  /// already stay out of the module until it has got under way.
  std::vector<Function *> Hidden;
};

struct RunSteps : CodePass<ModulePass> {
  bool runOnModule(Module &M) override {
    run({M, info()});
    for (Function *F : std::exchange(Emitted, {})) {
      F->removeFromParent();
      Second->Hidden.push_back(F);
    }
    return true;
  }

  void run(const HeldCode &Code) const {
    for (const CodeStep &Step : Steps)
      Step(Code);
  }

  std::vector<CodeStep> Steps;
  StartSecondPart *Second = nullptr;
  std::vector<Function *> Emitted;
  unsigned BatchesLeft = 1;
};

/// The function that it is given always stays for the next batch, since LLVM
/// goes on from that one's place in the module.
struct EndFirstPart : CodePass<FunctionPass> {
  explicit EndFirstPart(RunSteps &Middle) : Middle(Middle) {}

  bool runOnFunction(Function &F) override {
    if (!Limit)
      Limit = std::max(LeastBatch,
                       F.getParent()->getInstructionCount() / MaxBatches);
    if (Held >= Limit && Middle.BatchesLeft > 1 && Middle.Second->emits()) {
      emit({*F.getParent(), info(), &F}, F);
      Held = 0;
      --Middle.BatchesLeft;
    }
    Held += F.getInstructionCount();
    return true;
  }

  void emit(const HeldCode &Batch, Function &Next) {
    Middle.run(Batch);
    std::vector<MachineFunction *> Functions = Batch.functions();
    // New ones would otherwise be yet to come to the first part.
    auto &Order = Batch.M.getFunctionList();
    for (MachineFunction *MF : Functions)
      Order.splice(Next.getIterator(), Order, MF->getFunction().getIterator());
    for (MachineFunction *MF : Functions)
      Middle.Second->passes().runOnFunction(
          *Middle.Emitted.emplace_back(&MF->getFunction()));
  }

  RunSteps &Middle;
  unsigned Limit = 0, Held = 0;
};

} // namespace

void insertSteps(TargetPassConfig &Config, AnalysisID After,
                 std::vector<CodeStep> Steps, bool SparesMemory) {
  auto *Middle = new RunSteps;
  Middle->Steps = std::move(Steps);
  // Elsewhere LLVM's own outliner holds all of the code anyway.
  if (!Config.getTM<TargetMachine>().getTargetTriple().isX86())
    return Config.insertPass(After, Middle);
  Middle->BatchesLeft = SparesMemory ? MaxBatches : 1;
  Middle->Second = new StartSecondPart;
  Config.insertPass(After, new EndFirstPart(*Middle));
  Config.insertPass(After, Middle);
  Config.insertPass(After, Middle->Second);
}

} // namespace compiler_opt
