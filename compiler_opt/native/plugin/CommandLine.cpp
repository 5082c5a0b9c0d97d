#include "CommandLine.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/StringSaver.h"

using namespace llvm;

namespace compiler_opt {

ArrayRef<const char *> commandLine() {
  static BumpPtrAllocator Memory;
  static const SmallVector<const char *> Arguments = [] {
    StringSaver Saver(Memory);
    SmallVector<const char *> Words;
    if (auto Line = MemoryBuffer::getFileAsStream("/proc/self/cmdline"))
      for (StringRef Word : split((*Line)->getBuffer(), '\0'))
        Words.push_back(Saver.save(Word).data());
    if (!cl::ExpandResponseFiles(Saver, cl::TokenizeGNUCommandLine, Words))
      Words.clear();
    return Words;
  }();
  return Arguments;
}

std::optional<StringRef> linkerOption(ArrayRef<const char *> Arguments,
                                      size_t At, char Letter,
                                      ArrayRef<StringRef> Names) {
  StringRef Word = Arguments[At];
  if (!Word.starts_with("-"))
    return std::nullopt;
  StringRef Next = At + 1 < Arguments.size() ? Arguments[At + 1] : "";
  auto [Name, Value] = Word.ltrim('-').split('=');
  if (is_contained(Names, Name))
    return Word.contains('=') ? Value : Next;
  // These give an address.
  if (is_contained({"Ttext", "Tdata", "Tbss", "Ttext-segment"}, Name) ||
      Word.size() < 2 || Word[1] != Letter)
    return std::nullopt;
  return Word.size() == 2 ? Next : Word.drop_front(2).ltrim('=');
}

} // namespace compiler_opt
