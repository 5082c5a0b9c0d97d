#include "CodeGeneration.h"
#include "Keys.h"
#include "Repeats.h"
#include "WasmCode.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/SaveAndRestore.h"
#if __has_include("llvm/Analysis/RuntimeLibcallInfo.h")
#include "llvm/Analysis/RuntimeLibcallInfo.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

thread_local bool InTrial = false;

// Each function's sections end with its name, which is this and its index.
constexpr char TrialPrefix[] = "compiler_opt.trial.";

struct SilentHandler : DiagnosticHandler {
  bool Failed = false;
  bool handleDiagnostics(const DiagnosticInfo &Info) override {
    Failed |= Info.getSeverity() == DS_Error;
    return true;
  }
};

MachineCode *ownerOf(StringRef Name, std::vector<MachineCode> &Codes) {
  size_t Index;
  return Name.rsplit(TrialPrefix).second.getAsInteger(10, Index)
             ? nullptr
             : &Codes[Index];
}

/// Calls `Look` on each function.
struct Observer : FunctionPass {
  using Callback = std::function<void(MachineFunction &, MachineModuleInfo &,
                                      MachineCode &)>;
  static char ID;
  Observer(std::vector<MachineCode> &Codes, Callback Look)
      : FunctionPass(ID), Codes(Codes), Look(std::move(Look)) {}
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineModuleInfoWrapperPass>();
    Usage.setPreservesAll();
  }
  bool runOnFunction(Function &F) override {
    auto &MMI = getAnalysis<MachineModuleInfoWrapperPass>().getMMI();
    if (MachineCode *Code = ownerOf(F.getName(), Codes))
      Look(*MMI.getMachineFunction(F), MMI, *Code);
    return false;
  }
  std::vector<MachineCode> &Codes;
  Callback Look;
};
char Observer::ID;

uint64_t targetOfCall(const MachineInstr &Call) {
  for (const MachineOperand &Operand : Call.operands())
    if (Operand.isGlobal() || Operand.isSymbol())
      return symbolKey(Operand.isGlobal() ? Operand.getGlobal()->getName()
                                          : Operand.getSymbolName());
  return 0;
}

void noteFinalCode(MachineFunction &MF, MachineModuleInfo &,
                   MachineCode &Code) {
  Code.Rewritten = takeSample(MF.getFunction());
  Code.Frame = MF.getFrameInfo().getStackSize();
  for (const MachineBasicBlock &Block : MF)
    for (const MachineInstr &MI : Block.instrs())
      if (!MI.isBundle() && MI.isCall(MachineInstr::IgnoreBundle) &&
          MI.isReturn(MachineInstr::IgnoreBundle))
        Code.TailCalls.push_back(targetOfCall(MI));
  sort(Code.TailCalls);
  // Arm's are among the code. Others share a section.
  if (Triple Target = MF.getTarget().getTargetTriple();
      !Target.isARM() && !Target.isThumb())
    for (const auto &Entry : MF.getConstantPool()->getConstants())
      Code.Bytes += Entry.getSizeInBytes(MF.getDataLayout());
}

/// The code generator's pipeline, with observers put in as it is built.
struct ObservedPasses : legacy::PassManager {
  explicit ObservedPasses(std::vector<MachineCode> &Codes) : Codes(Codes) {}
  void add(Pass *P) override {
    if (P->getPassName() == "Free MachineFunction")
      PassManager::add(new Observer(Codes, noteFinalCode));
    if (P->getPassName() != "Machine Outliner")
      return PassManager::add(P);
    delete P;
    PassManager::add(
        new Observer(Codes, [](MachineFunction &MF, MachineModuleInfo &MMI,
                               MachineCode &Code) {
          Code.Outlinable = listOutlinable(MMI, MF);
        }));
  }
  std::vector<MachineCode> &Codes;
};

void addRelocations(const object::ELFObjectFileBase &Object,
                    const object::SectionRef &Relocations, MachineCode &Code) {
  // RISC-V's linker shortens a call from eight bytes to four, or fewer.
  bool FollowsCall = false;
  for (const object::RelocationRef &Each : Relocations.relocations()) {
    if (Object.getEMachine() == ELF::EM_RISCV) {
      Code.Bytes -= 4 * (FollowsCall && Each.getType() == ELF::R_RISCV_RELAX);
      FollowsCall = Each.getType() == ELF::R_RISCV_CALL_PLT;
    }
    if (object::symbol_iterator Symbol = Each.getSymbol();
        Symbol != Object.symbol_end() &&
        cantFail(Symbol->getSection()) == Object.section_end()) {
      StringRef Name = cantFail(Symbol->getName());
      Code.Hash += mix(symbolKey(Name), Each.getOffset());
      // A program that has one of these has all.
      if (!Name.starts_with("__riscv_save_") &&
          !Name.starts_with("__riscv_restore_"))
        Code.References.push_back(symbolKey(Name));
    }
  }
}

/// An entry's first relocation, eight bytes in, is to its function.
void addUnwindEntries(const object::ELFObjectFileBase &Object,
                      StringRef Entries, const object::SectionRef &Relocations,
                      std::vector<MachineCode> &Codes) {
  constexpr uint64_t LengthBytes = 4, HeaderBytes = 13, FunctionOffset = 8,
                     IndexBytes = 8;
  DataExtractor Reader(Entries, Object.isLittleEndian(), 0);
  DenseMap<uint64_t, uint64_t> Lengths;
  for (uint64_t At = 0; At < Entries.size();) {
    uint64_t Start = At, Length = Reader.getU32(&At);
    // The last entry is padded further than the others.
    uint64_t Used = std::max<uint64_t>(
        Entries.substr(At, Length).rtrim('\0').size(), HeaderBytes);
    Lengths[Start + FunctionOffset] =
        LengthBytes + alignTo(Used, 4) + IndexBytes;
    At += Length;
  }
  for (const object::RelocationRef &Each : Relocations.relocations())
    if (uint64_t Length = Lengths.lookup(Each.getOffset()))
      if (MachineCode *Code = ownerOf(
              cantFail(cantFail(Each.getSymbol()->getSection())->getName()),
              Codes))
        Code->Bytes += Length;
}

void addSections(const object::ELFObjectFileBase &Object,
                 std::vector<MachineCode> &Codes) {
  for (object::ELFSectionRef Section : Object.sections()) {
    object::section_iterator Patched = cantFail(Section.getRelocatedSection());
    bool IsRelocations = Patched != Object.section_end();
    StringRef Name = cantFail((IsRelocations ? *Patched : Section).getName());
    MachineCode *Code = ownerOf(Name, Codes);
    if (IsRelocations && Name == ".eh_frame") {
      addUnwindEntries(Object, cantFail(Patched->getContents()), Section,
                       Codes);
    } else if (IsRelocations && Code && Patched->isText()) {
      addRelocations(Object, Section, *Code);
    } else if (Code && Section.getFlags() & ELF::SHF_ALLOC &&
               // The linker merges most of these.
               !Name.starts_with(".ARM.exidx")) {
      Code->Bytes += Section.getSize();
      Code->Hash += xxh3_64bits(cantFail(Section.getContents()));
    }
  }
}

void addObject(const object::ObjectFile &Object,
               std::vector<MachineCode> &Codes) {
  if (const auto *Wasm = dyn_cast<object::WasmObjectFile>(&Object))
    addWasmCode(*Wasm, [&](StringRef Name) { return ownerOf(Name, Codes); });
  else
    addSections(cast<object::ELFObjectFileBase>(Object), Codes);
  for (MachineCode &Code : Codes) {
    sort(Code.References);
    Code.References.erase(llvm::unique(Code.References), Code.References.end());
  }
}

} // namespace

uint64_t symbolKey(StringRef Name) {
  return xxh3_64bits(GlobalValue::dropLLVMManglingEscape(Name));
}

void silence(LLVMContext &Context) {
  Context.setDiagnosticHandler(std::make_unique<SilentHandler>());
}

bool isMeasurable(const Triple &Target) {
  return Target.isOSBinFormatELF() || Target.isOSBinFormatWasm();
}

bool generateObject(Module &M, TargetMachine &TM,
                    std::unique_ptr<legacy::PassManager> Given,
                    function_ref<void(const object::ObjectFile &)> Look) {
  if (!isMeasurable(TM.getTargetTriple()))
    return false;
  SaveAndRestore Flag(InTrial, true);
  SaveAndRestore Options(TM.Options);
  TM.Options.FunctionSections = TM.Options.UniqueSectionNames = true;
  TM.Options.MCOptions.Crel = false;
  TM.Options.StackUsageOutput.clear();
  SmallString<0> Bytes;
  raw_svector_ostream Stream(Bytes);
  // The passes must go before their stream does.
  auto Owned = std::move(Given);
  legacy::PassManager &Passes = *Owned;
  Passes.add(new TargetLibraryInfoWrapperPass(TM.getTargetTriple()));
#if __has_include("llvm/Analysis/RuntimeLibcallInfo.h")
  Passes.add(new RuntimeLibraryInfoWrapper(
      TM.getTargetTriple(), TM.Options.ExceptionModel, TM.Options.FloatABIType,
      TM.Options.EABIVersion, TM.Options.MCOptions.ABIName, TM.Options.VecLib));
#endif
  if (TM.addPassesToEmitFile(Passes, Stream, nullptr,
                             CodeGenFileType::ObjectFile))
    return false;
  Passes.run(M);
  if (static_cast<const SilentHandler *>(M.getContext().getDiagHandlerPtr())
          ->Failed)
    return false;
  auto Object =
      expectedToOptional(object::ObjectFile::createObjectFile({Bytes, ""}));
  if (Object)
    Look(**Object);
  return Object.has_value();
}

std::optional<std::vector<MachineCode>>
generateCode(Module &M, ArrayRef<Function *> Functions, TargetMachine &TM) {
  std::vector<MachineCode> Codes(Functions.size());
  for (auto [Index, F] : enumerate(Functions))
    F->setName(TrialPrefix + Twine(Index));
  if (!generateObject(M, TM, std::make_unique<ObservedPasses>(Codes),
                      [&](const auto &Object) { addObject(Object, Codes); }))
    return std::nullopt;
  return Codes;
}

bool isInTrial() { return InTrial; }

} // namespace compiler_opt
