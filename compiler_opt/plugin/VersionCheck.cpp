// Linked into policy.so. Another LLVM nearly always lacks one of the plugin's
// symbols, and refuses it. One that has them all may still lay its classes out
// differently, so it is stopped here, before any of the plugin's code runs.

#include <cstdio>
#include <cstdlib>

// Weak, because a statically linked compiler may not export it.
extern "C" __attribute__((weak)) void LLVMGetVersion(unsigned *, unsigned *,
                                                     unsigned *);

#define QUOTE(X) #X
#define TEXT(X) QUOTE(X)

namespace {

// `compiler-opt doctor` looks for this text.
const char Label[] = "compiler-opt policy for LLVM " TEXT(BUILT_FOR_LLVM);

__attribute__((constructor(101))) void refuseOtherVersions() {
  unsigned Major = BUILT_FOR_LLVM, Minor, Patch;
  if (LLVMGetVersion)
    LLVMGetVersion(&Major, &Minor, &Patch);
  if (Major == BUILT_FOR_LLVM)
    return;
  std::fprintf(stderr,
               "error: unable to load plugin: it is a %s, and this is LLVM %u. "
               "Export it again with this compiler as --clang_path.\n",
               Label, Major);
  std::_Exit(1);
}

} // namespace
