// A script, or a compiler that is linked statically, does not load this library
// as a tool. The program that starts it notes its command instead.

#include "Recorder.h"

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace {

bool notesItself(const char *Path) {
  int File = open(Path, O_RDONLY);
  Elf64_Ehdr Header = {};
  Elf64_Phdr Segment = {};
  if (read(File, &Header, sizeof(Header)) > 0 &&
      Header.e_ident[EI_CLASS] == ELFCLASS64)
    for (int I = 0; I < Header.e_phnum && Segment.p_type != PT_INTERP; ++I)
      if (pread(File, &Segment, sizeof(Segment),
                Header.e_phoff + I * sizeof(Segment)) <= 0)
        break;
  close(File);
  return Segment.p_type == PT_INTERP;
}

/// Looks for \p Name in the \p Folders, as execvp does, unless that is null.
void noteStart(const char *Name, char *const *Words, const char *Folders) {
  const char *Log = getenv(LogVariable);
  if (!Log || !Words[0] || !isTool(Name, ToolName))
    return;
  char Path[PATH_MAX];
  snprintf(Path, sizeof(Path), "%s", Name);
  while (Folders && !strchr(Name, '/')) {
    int Length = strcspn(Folders, ":");
    snprintf(Path, sizeof(Path), "%.*s%s%s", Length, Folders, Length ? "/" : "",
             Name);
    bool IsLast = !Folders[Length] || !access(Path, X_OK);
    Folders = IsLast ? nullptr : Folders + Length + 1;
  }
  if (!access(Path, X_OK) && !notesItself(Path))
    note(Log, Path, Words);
}

} // namespace

#define NEXT(Function)                                                         \
  reinterpret_cast<decltype(&Function)>(dlsym(RTLD_NEXT, #Function))

int execv(const char *Path, char *const *Words) noexcept {
  noteStart(Path, Words, nullptr);
  return NEXT(execv)(Path, Words);
}

int execve(const char *Path, char *const *Words, char *const *Env) noexcept {
  noteStart(Path, Words, nullptr);
  return NEXT(execve)(Path, Words, Env);
}

int execvp(const char *Name, char *const *Words) noexcept {
  noteStart(Name, Words, getenv("PATH"));
  return NEXT(execvp)(Name, Words);
}

int posix_spawn(pid_t *Child, const char *Path,
                const posix_spawn_file_actions_t *Actions,
                const posix_spawnattr_t *Options, char *const *Words,
                char *const *Env) {
  noteStart(Path, Words, nullptr);
  return NEXT(posix_spawn)(Child, Path, Actions, Options, Words, Env);
}

int posix_spawnp(pid_t *Child, const char *Name,
                 const posix_spawn_file_actions_t *Actions,
                 const posix_spawnattr_t *Options, char *const *Words,
                 char *const *Env) {
  noteStart(Name, Words, getenv("PATH"));
  return NEXT(posix_spawnp)(Child, Name, Actions, Options, Words, Env);
}
