// Linked into policy.so, whose references to LLVM are all weak. So any compiler
// loads it, and the wrong one is stopped here with the remedy, before any of
// the plugin's code runs.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

// Weak, because a statically linked compiler may not export it.
extern "C" __attribute__((weak)) void LLVMGetVersion(unsigned *, unsigned *,
                                                     unsigned *);
// From build.py: the symbols that the plugin needs, each ended by a zero.
extern "C" const char CompilerOptImports[];

#define QUOTE(X) #X
#define TEXT(X) QUOTE(X)

namespace {

// `compiler-opt doctor` looks for this text.
const char Label[] = "compiler-opt policy for LLVM " TEXT(BUILT_FOR_LLVM);

[[noreturn]] void refuse(const char *Difference, const char *Detail) {
  std::fprintf(stderr,
               "error: unable to load plugin: it is a %s, and this %s%s. Run "
               "`compiler-opt export_policy` again, with this compiler as "
               "--clang_path.\n",
               Label, Difference, Detail);
  std::_Exit(1);
}

__attribute__((constructor(101))) void refuseOtherCompilers() {
  unsigned Major = BUILT_FOR_LLVM, Minor, Patch;
  if (LLVMGetVersion)
    LLVMGetVersion(&Major, &Minor, &Patch);
  if (Major != BUILT_FOR_LLVM) {
    char Number[16];
    std::snprintf(Number, sizeof(Number), "%u", Major);
    refuse("is LLVM ", Number);
  }
  for (const char *Name = CompilerOptImports; *Name;
       Name += std::strlen(Name) + 1)
    if (!dlsym(RTLD_DEFAULT, Name))
      refuse("is another version or build of LLVM, which lacks ", Name);
}

} // namespace
