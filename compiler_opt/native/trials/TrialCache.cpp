#include "TrialCache.h"
#include "CommandLine.h"
#include "Keys.h"
#include "Pipeline.h"
#include "Server.h"
#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include <cstdlib>

using namespace llvm;

namespace compiler_opt {
namespace {

uint64_t hashOfWords(ArrayRef<uint64_t> Words) {
  return xxh3_64bits(ArrayRef(reinterpret_cast<const uint8_t *>(Words.data()),
                              Words.size() * sizeof(uint64_t)));
}

/// The policy's digest covers the plugin's own code, and so this file's format.
uint64_t hashOfSetting(const Module &M, const TargetMachine &TM) {
  unsigned Major, Minor, Patch;
  LLVMGetVersion(&Major, &Minor, &Patch);
  std::string Text;
  raw_string_ostream OS(Text);
  OS << Major << '.' << Minor << '.' << Patch << ' ' << request()->Digest << ' '
     << TM.getTargetCPU() << ' ' << TM.getTargetFeatureString() << ' '
     << TM.getRelocationModel() << ' ' << TM.getCodeModel() << ' '
     << int(TM.getOptLevel());
  SmallVector<Module::ModuleFlagEntry> Flags;
  M.getModuleFlagsMetadata(Flags);
  for (const Module::ModuleFlagEntry &Flag : Flags)
    if (OS << ' ' << Flag.Key->getString(); !isa<MDNode>(Flag.Val))
      Flag.Val->print(OS);
  // Inputs and outputs may be temporary files.
  for (StringRef Word : commandLine())
    if (Word.starts_with("-")
            ? !Word.contains("threads=") && !Word.contains("jobs=")
            : !Word.contains('/') && !Word.ends_with(".o"))
      OS << ' ' << Word;
  // The policy sets some only where it is safe to.
  uint64_t Given = 0;
  for (const auto &Option : cl::getRegisteredOptions())
    if (Option.second->getNumOccurrences())
      Given += xxh3_64bits(Option.second->ArgStr);
  return mix(xxh3_64bits(Text), Given);
}

} // namespace

std::unique_ptr<TrialCache> TrialCache::open(const Module &M,
                                             const TargetMachine &TM) {
  const char *Folder = std::getenv("COMPILER_OPT_TRIAL_CACHE");
  ArrayRef<const char *> Arguments = commandLine();
  if (!Folder || !*Folder || Arguments.empty() || request()->Digest.empty())
    return nullptr;
  // Every full LTO link has a module of the same name.
  SmallString<128> Name;
  sys::fs::current_path(Name);
  Name += M.getSourceFileName();
  const auto *Output = llvm::find(Arguments.drop_back(), StringRef("-o"));
  if (stage() != Stage::Compile && Output + 1 != Arguments.end())
    Name += Output[1];
  return std::unique_ptr<TrialCache>(new TrialCache(
      (Twine(Folder) + "/" + utohexstr(xxh3_64bits(Name)) + ".trials").str(),
      hashOfSetting(M, TM)));
}

TrialCache::TrialCache(std::string Path, uint64_t Setting)
    : Path(std::move(Path)), Setting(Setting) {
  auto File = MemoryBuffer::getFile(this->Path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false);
  size_t Count = File ? (*File)->getBufferSize() / sizeof(uint64_t) : 0;
  if (Count < 2)
    return;
  ArrayRef Words(reinterpret_cast<const uint64_t *>((*File)->getBufferStart()),
                 Count);
  if (Words[0] != Setting || Words.back() != hashOfWords(Words.drop_back()))
    return;
  for (const uint64_t *Next = &Words[1]; Next != &Words.back();) {
    MachineCode &Code = Entries[*Next++].Code;
    for (uint64_t *Number : {&Code.Bytes, &Code.Frame, &Code.Hash})
      *Number = *Next++;
    for (auto *List : {&Code.References, &Code.TailCalls, &Code.Outlinable}) {
      List->assign(Next + 1, Next + 1 + *Next);
      Next += 1 + List->size();
    }
  }
}

const MachineCode *TrialCache::find(uint64_t Key) {
  auto It = Entries.find(Key);
  if (It == Entries.end())
    return nullptr;
  It->second.IsUsed = true;
  return &It->second.Code;
}

void TrialCache::add(uint64_t Key, const MachineCode &Code) {
  Entries[Key] = {Code, true};
  HasGrown = true;
}

void TrialCache::save() const {
  if (!HasGrown)
    return;
  std::vector<uint64_t> Words = {Setting};
  for (const auto &[Key, Each] : Entries) {
    const MachineCode &Code = Each.Code;
    if (!Each.IsUsed)
      continue;
    Words.insert(Words.end(), {Key, Code.Bytes, Code.Frame, Code.Hash});
    for (auto *List : {&Code.References, &Code.TailCalls, &Code.Outlinable}) {
      Words.push_back(List->size());
      append_range(Words, *List);
    }
  }
  Words.push_back(hashOfWords(Words));
  sys::fs::create_directories(sys::path::parent_path(Path));
  if (Error Failure = writeToOutput(Path, [&](raw_ostream &OS) {
        OS.write(reinterpret_cast<const char *>(Words.data()),
                 Words.size() * sizeof(uint64_t));
        return Error::success();
      }))
    warnOnce("the trials are not kept: " + toString(std::move(Failure)) +
             ". Set COMPILER_OPT_TRIAL_CACHE to a folder that can be written.");
}

} // namespace compiler_opt
