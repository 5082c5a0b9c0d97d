#include "Trial.h"
#include "Keys.h"
#include "LateInlining.h"
#include "Pipeline.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/thread.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include <atomic>

using namespace llvm;

namespace compiler_opt {
namespace {

// Setting the code generator up costs about as much as a hundred instructions.
constexpr size_t BatchInstructions = 3000;
// Each holds a context and a code generator, and copying is not shared.
constexpr unsigned MaxThreads = 8;

/// A build runs compiles side by side, and ThinLTO its back ends.
unsigned threadsForTrials() {
  return stage() == Stage::MergedLink
             ? std::min(parallel::strategy.compute_thread_count(), MaxThreads)
             : 1;
}

std::unique_ptr<TargetMachine> cloneMachine(const TargetMachine &TM) {
  TargetOptions Options = TM.Options;
  Options.BBSections = BasicBlockSection::None;
  Options.EnableMachineFunctionSplitter = Options.EnableIPRA = false;
  Options.MCOptions.SplitDwarfFile.clear();
  std::unique_ptr<TargetMachine> Clone(TM.getTarget().createTargetMachine(
#if LLVM_VERSION_MAJOR >= 21
      TM.getTargetTriple(),
#else
      TM.getTargetTriple().str(),
#endif
      TM.getTargetCPU(), TM.getTargetFeatureString(), Options,
      TM.getRelocationModel(), TM.getCodeModel(), TM.getOptLevel()));
  return Clone;
}

/// Returns the bytes of the variables that follow `Last`.
uint64_t bytesAfter(const GlobalVariable &Last) {
  const Module &M = *Last.getParent();
  uint64_t Bytes = 0;
  for (auto It = Last.getIterator(); ++It != M.global_end();)
    Bytes += M.getDataLayout().getTypeAllocSize(It->getValueType());
  return Bytes;
}

} // namespace

TrialRunner::TrialRunner(const Module &M, const TargetMachine &TM)
    : TM(TM), Copier(M), Cache(TrialCache::open(M, TM)) {}

TrialRunner::~TrialRunner() {
  if (Cache)
    Cache->save();
}

uint64_t TrialRunner::keyOf(const Variant &V) {
  uint64_t Key = mix(Copier.fingerprint(*V.F), hashOf(V.Own));
  for (const Function *Callee : V.Inlined)
    Key += mix(symbolOf(*Callee), Copier.fingerprint(*Callee));
  return Key;
}

std::vector<MachineCode> TrialRunner::run(ArrayRef<Variant> Variants) {
  std::vector<MachineCode> Codes(Variants.size());
  std::vector<std::pair<const Variant *, MachineCode *>> Trials;
  for (auto [V, Code] : zip_equal(Variants, Codes))
    if (const MachineCode *Kept = Cache ? Cache->find(keyOf(V)) : nullptr)
      Code = *Kept;
    else
      Trials.push_back({&V, &Code});

  std::vector<Batch> Batches;
  for (Batch Left = Trials; !Left.empty();) {
    size_t Count = 0;
    for (size_t Size = 0; Count < Left.size() && Size < BatchInstructions;)
      Size += Left[Count++].first->F->getInstructionCount();
    Batches.push_back(Left.take_front(Count));
    Left = Left.drop_front(Count);
  }
  size_t NumThreads = std::min<size_t>(threadsForTrials(), Batches.size());
  while (Machines.size() < NumThreads)
    Machines.push_back(cloneMachine(TM));
  std::atomic<size_t> Next = 0;
  auto Work = [&](size_t Thread) {
    for (size_t Index; (Index = Next++) < Batches.size();)
      runBatch(Batches[Index], *Machines[Thread]);
  };
  std::vector<thread> Helpers;
  for (size_t Thread = 1; Thread < NumThreads; ++Thread)
    Helpers.emplace_back(Work, Thread);
  Work(0);
  for (thread &Helper : Helpers)
    Helper.join();

  if (Cache)
    for (auto [V, Code] : Trials)
      Cache->add(keyOf(*V), *Code);
  return Codes;
}

void TrialRunner::runBatch(Batch Trials, TargetMachine &Machine) {
  DenseMap<const Function *, std::pair<size_t, std::string>> Places;
  SmallString<0> Bitcode;
  {
    std::lock_guard<std::mutex> Guard(CopierLock);
    SetVector<const Function *> Sources;
    for (auto [V, Code] : Trials) {
      Sources.insert(V->F);
      Sources.insert(V->Inlined.begin(), V->Inlined.end());
    }
    for (auto [Index, F] : enumerate(Sources))
      Places[F] = {Index, Copier.nameOf(*F)};
    Bitcode = Copier.write(Sources.getArrayRef());
  }
  LLVMContext Context;
  Context.setDiscardValueNames(true);
  silence(Context);
  std::optional<std::vector<MachineCode>> Codes;
  std::vector<uint64_t> NewData;
  if (auto Parsed =
          expectedToOptional(parseBitcodeFile({Bitcode, ""}, Context))) {
    Module &M = **Parsed;
    auto BodyOf = [&](const Function *Source) {
      return M.getFunction(FunctionCopier::bodyName(Places[Source].first));
    };
    PassRunner Runner(&Machine);
    std::vector<Function *> Functions;
    for (auto [V, Code] : Trials) {
      ValueToValueMapTy Map;
      Function &F = *Functions.emplace_back(CloneFunction(BodyOf(V->F), Map));
      auto *Mark = new GlobalVariable(M, Type::getInt8Ty(Context), false,
                                      GlobalValue::ExternalLinkage, nullptr);
      CalleeBodies Bodies;
      for (const Function *Callee : V->Inlined)
        Bodies[M.getFunction(Places[Callee].second)] = BodyOf(Callee);
      inlineLate(F, Bodies, Runner);
      applyChoices(F, V->Own, Runner);
      NewData.push_back(bytesAfter(*Mark));
      Mark->eraseFromParent();
    }
    for (const auto &Place : Places)
      BodyOf(Place.first)->deleteBody();
    Codes = generateCode(M, Functions, Machine);
  }
  if (Codes)
    for (auto [Trial, Code, Bytes] : zip_equal(Trials, *Codes, NewData))
      (*Trial.second = std::move(Code)).Bytes += Bytes;
  // One function's error must not fail the others.
  else if (size_t Half = Trials.size() / 2)
    for (Batch Part : {Trials.take_front(Half), Trials.drop_front(Half)})
      runBatch(Part, Machine);
}

} // namespace compiler_opt
