#include "CodeGeneration.h"
#include "Keys.h"
#include "Repeats.h"
#include "Safety.h"
#include "Server.h"
#include "Trial.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/FileSystem.h"
#if __has_include("llvm/Target/RegisterTargetPassConfigCallback.h")
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif
#if __has_include("llvm/Analysis/RuntimeLibcallInfo.h")
#include "llvm/Analysis/RuntimeLibcallInfo.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

struct CodeRecord {
  uint64_t Key;
  uint64_t Frame, RecursiveTailCalls, OutlinedBytes;
};
struct ChangeRecord {
  uint64_t Key, WatchedPass;
};

/// Drops F's body and leaves calls to it compiling as before.
void dropBody(Function &F, Function &Store) {
  bool MustStayDefined =
      any_of(F.users(), IsaPred<GlobalAlias, GlobalIFunc>) ||
      any_of(F, [](BasicBlock &Block) { return Block.hasAddressTaken(); });
  GlobalValue::LinkageTypes Before = F.getLinkage();
  if (MustStayDefined) {
    F.deleteBody();
    IRBuilder<>(BasicBlock::Create(F.getContext(), "", &F)).CreateUnreachable();
  } else {
    // Moving blocks is far quicker than deleting them.
    Store.splice(Store.end(), &F);
  }
  // The assembler refuses a private symbol that has no definition.
  F.setLinkage(Before == GlobalValue::PrivateLinkage
                   ? GlobalValue::InternalLinkage
                   : Before);
}

/// It is a pass so that global merging, which goes by every function's uses and
/// runs as the pipeline starts, comes out as in the real compile.
struct DropOthers : ModulePass {
  static char ID;
  explicit DropOthers(ArrayRef<Function *> Kept)
      : ModulePass(ID), Kept(Kept.begin(), Kept.end()) {}
  bool runOnModule(Module &M) override {
    auto *Type = FunctionType::get(Type::getVoidTy(M.getContext()), false);
    auto *Elsewhere = new Module("", M.getContext());
    Elsewhere->setDataLayout(M.getDataLayout());
    Function *Store =
        Function::Create(Type, GlobalValue::InternalLinkage, "", Elsewhere);
    for (Function &F : M)
      if (!F.isDeclaration() && !Kept.contains(&F))
        dropBody(F, *Store);
    return true;
  }
  DenseSet<Function *> Kept;
};
char DropOthers::ID;

/// Calls `Look` on each function.
struct Observer : FunctionPass {
  using Callback = std::function<void(Function &, MachineModuleInfo &)>;
  static char ID;
  explicit Observer(Callback Look) : FunctionPass(ID), Look(std::move(Look)) {}
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineModuleInfoWrapperPass>();
    Usage.setPreservesAll();
  }
  bool runOnFunction(Function &F) override {
    Look(F, getAnalysis<MachineModuleInfoWrapperPass>().getMMI());
    return false;
  }
  Callback Look;
};
char Observer::ID;

uint64_t hashCode(const Function &F, const MachineModuleInfo &MMI) {
  const MachineFunction *MF = MMI.getMachineFunction(F);
  if (!MF)
    return StructuralHash(F, /*DetailedHash=*/true);
  const MachineFrameInfo &Frame = MF->getFrameInfo();
#if LLVM_VERSION_MAJOR >= 22
  uint64_t Hash = Frame.getSavePoints().size();
#else
  uint64_t Hash = Frame.getSavePoint() != nullptr;
#endif
  for (const MachineBasicBlock &Block : *MF) {
    Hash = mix(Hash, reinterpret_cast<uintptr_t>(&Block));
    for (const MachineInstr &MI : Block) {
      Hash = mix(Hash, MI.getOpcode());
      for (const MachineOperand &Operand : MI.operands())
        Hash = 31 * Hash + (Operand.isReg()   ? Operand.getReg().id()
                            : Operand.isImm() ? Operand.getImm()
                            : Operand.isFI()  ? Operand.getIndex()
                                              : 0);
    }
  }
  return Hash;
}

/// The code generator's pipeline, with observers put in as it is built.
class ObservedPasses : public legacy::PassManager {
public:
  explicit ObservedPasses(ArrayRef<Function *> Functions)
      : Watched(request()->words("watched")) {
    for (Function *F : Functions)
      Facts[F] = {loggedKey(*F),
                  request()->has("only") && isOnTailCallCycle(*F)};
  }

  void add(Pass *P) override {
    const PassInfo *Info = Pass::lookupPassInfo(P->getPassID());
    StringRef Word = Info ? Info->getPassArgument() : "";
    if (P->getPassName() == "Free MachineFunction")
      observe([this](Function &F, MachineModuleInfo &MMI) {
        logCode(F, *MMI.getMachineFunction(F));
      });
    // The outliner would come next.
    if (P->getPassID() == &StackMapLivenessID && firstRequest()->has("repeats"))
      observe([this](Function &F, MachineModuleInfo &MMI) {
        Outlined[&F] = estimateOutlinedBytes(MMI, *MMI.getMachineFunction(F),
                                             Facts[&F].first);
      });
    size_t Index = find(Watched, Word) - Watched.begin();
    if (Index == Watched.size())
      return legacy::PassManager::add(P);
    observe([this](Function &F, MachineModuleInfo &MMI) {
      Before = hashCode(F, MMI);
    });
    legacy::PassManager::add(P);
    observe([this, Index](Function &F, MachineModuleInfo &MMI) {
      if (hashCode(F, MMI) != Before)
        output()->table<ChangeRecord>("changes").push_back(
            {Facts[&F].first, Index});
    });
  }

private:
  void observe(Observer::Callback Look) {
    legacy::PassManager::add(new Observer(std::move(Look)));
  }

  void logCode(Function &F, const MachineFunction &MF) {
    auto [Key, IsOnCycle] = Facts.lookup(&F);
    CodeRecord Code{Key, MF.getFrameInfo().getStackSize(), 0,
                    Outlined.lookup(&F)};
    if (IsOnCycle)
      for (const MachineBasicBlock &Block : MF)
        for (const MachineInstr &MI : Block.instrs())
          Code.RecursiveTailCalls += !MI.isBundle() &&
                                     MI.isCall(MachineInstr::IgnoreBundle) &&
                                     MI.isReturn(MachineInstr::IgnoreBundle);
    output()->table<CodeRecord>("code").push_back(Code);
  }

  std::vector<StringRef> Watched;
  DenseMap<const Function *, std::pair<uint64_t, bool>> Facts;
  DenseMap<const Function *, unsigned> Outlined;
  uint64_t Before = 0;
};

#if __has_include("llvm/Target/RegisterTargetPassConfigCallback.h")
/// Has a real build write its sequences beside its log.
RegisterTargetPassConfigCallback RecordSequences([](TargetMachine &,
                                                    PassManagerBase &,
                                                    TargetPassConfig *Config) {
  if (!request() || isServing() || isInTrial() || !request()->has("sequences"))
    return;
  Config->insertPass(&StackMapLivenessID,
                     new Observer([](Function &F, MachineModuleInfo &MMI) {
                       std::vector<uint64_t> Hashes;
                       if (MachineFunction *MF = MMI.getMachineFunction(F))
                         listSequences(MMI, *MF, loggedKey(F), Hashes);
                       std::error_code Error;
                       raw_fd_ostream OS(
                           outputPath(*F.getParent(), ".sequences"), Error,
                           sys::fs::OF_Append);
                       if (!Error)
                         OS.write(reinterpret_cast<const char *>(Hashes.data()),
                                  Hashes.size() * sizeof(uint64_t));
                     }));
});
#endif

} // namespace

void prepareToMeasure(TargetMachine &TM, legacy::PassManagerBase &Passes) {
  TM.Options.FunctionSections = TM.Options.UniqueSectionNames = true;
  TM.Options.MCOptions.Crel = false;
  TM.Options.StackUsageOutput.clear();
  Passes.add(new TargetLibraryInfoWrapperPass(TM.getTargetTriple()));
#if __has_include("llvm/Analysis/RuntimeLibcallInfo.h")
  Passes.add(new RuntimeLibraryInfoWrapper(
      TM.getTargetTriple(), TM.Options.ExceptionModel, TM.Options.FloatABIType,
      TM.Options.EABIVersion, TM.Options.MCOptions.ABIName, TM.Options.VecLib));
#endif
}

void generateCode(Module &M, ArrayRef<Function *> Functions,
                  TargetMachine &TM) {
  ObservedPasses Passes(Functions);
  prepareToMeasure(TM, Passes);
  Passes.add(new DropOthers(Functions));
  SmallString<0> Object;
  raw_svector_ostream OS(Object);
  if (TM.addPassesToEmitFile(Passes, OS, nullptr, CodeGenFileType::ObjectFile))
    report_fatal_error("compiler-opt: this target writes no object files",
                       false);
  Passes.run(M);
  raw_fd_ostream(/*fd=*/1, /*shouldClose=*/false) << Object;
}

} // namespace compiler_opt
