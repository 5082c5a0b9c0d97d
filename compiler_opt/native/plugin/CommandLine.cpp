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

} // namespace compiler_opt
