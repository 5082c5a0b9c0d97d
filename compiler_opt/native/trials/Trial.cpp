#include "Trial.h"
#include "CodeGeneration.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace compiler_opt {
namespace {

thread_local bool InTrial = false;

struct SilentHandler : DiagnosticHandler {
  bool Failed = false;
  bool handleDiagnostics(const DiagnosticInfo &Info) override {
    Failed |= Info.getSeverity() == DS_Error;
    return true;
  }
};

std::string targetOfRelocation(const object::ObjectFile &Object,
                               const object::SymbolRef &Symbol) {
  object::section_iterator Home = cantFail(Symbol.getSection());
  StringRef Name = Home == Object.section_end() ? cantFail(Symbol.getName())
                                                : cantFail(Home->getName());
  return Name.contains(OutlinedCode) ? OutlinedCode : Name.str();
}

TrialObject describeObject(const object::ELFObjectFileBase &Object) {
  TrialObject Result;
  DenseMap<uint64_t, std::set<std::string>> BySection;
  for (object::ELFSectionRef Section : Object.sections()) {
    if (Section.isBerkeleyText() || Section.isBerkeleyData())
      Result.StoredBytes += Section.getSize();
    object::section_iterator Code = cantFail(Section.getRelocatedSection());
    if (Code == Object.section_end() || !Code->isText())
      continue;
    for (const object::RelocationRef &Relocation : Section.relocations())
      if (object::symbol_iterator Symbol = Relocation.getSymbol();
          Symbol != Object.symbol_end() &&
          cantFail(Symbol->getSection()) != Code)
        BySection[Code->getIndex()].insert(targetOfRelocation(Object, *Symbol));
  }
  for (object::ELFSymbolRef Symbol : Object.symbols())
    if (object::section_iterator Home = cantFail(Symbol.getSection());
        Symbol.getELFType() == ELF::STT_FUNC && Home != Object.section_end())
      Result.Functions[cantFail(Symbol.getName())] = {
          BySection.lookup(Home->getIndex()),
          xxh3_64bits(cantFail(Home->getContents()))};
  return Result;
}

} // namespace

std::optional<TrialObject> compileCopy(const Module &M, TargetMachine &TM,
                                       function_ref<void(Module &)> Edit) {
  SmallString<0> Bitcode, Bytes;
  raw_svector_ostream BitcodeStream(Bitcode), ObjectStream(Bytes);
  WriteBitcodeToFile(M, BitcodeStream, /*ShouldPreserveUseListOrder=*/true);
  LLVMContext Context;
  Context.setDiagnosticHandler(std::make_unique<SilentHandler>());
  auto Copy = expectedToOptional(
      parseBitcodeFile({Bitcode, M.getModuleIdentifier()}, Context));
  if (!Copy)
    return std::nullopt;
  Edit(**Copy);

  SaveAndRestore Flag(InTrial, true);
  SaveAndRestore Options(TM.Options);
  legacy::PassManager Passes;
  prepareToMeasure(TM, Passes);
  if (TM.addPassesToEmitFile(Passes, ObjectStream, nullptr,
                             CodeGenFileType::ObjectFile))
    return std::nullopt;
  Passes.run(**Copy);
  if (static_cast<const SilentHandler *>(Context.getDiagHandlerPtr())->Failed)
    return std::nullopt;
  auto Object =
      expectedToOptional(object::ObjectFile::createELFObjectFile({Bytes, ""}));
  if (!Object)
    return std::nullopt;
  return describeObject(cast<object::ELFObjectFileBase>(**Object));
}

bool isInTrial() { return InTrial; }

} // namespace compiler_opt
