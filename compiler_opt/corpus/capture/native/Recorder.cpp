// Preloaded into every program of a build. A compiler or a linker notes its own
// command as it starts, for preload.py to read. So it does not matter how the
// build names it, or what starts it.

#include "Recorder.h"

#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

namespace {

const char LinkerLogVariable[] = "COMPILER_OPT_RECORD_LINKER";
const char LinkerName[] = "^(.+-)?l?ld(\\.[a-z]+)?(-?[0-9.]+)?$";

const char *fileName(const char *Path) {
  const char *Slash = strrchr(Path, '/');
  return Slash ? Slash + 1 : Path;
}

/// ccache can go by a compiler's name. It will run the real one.
bool isCache() {
  char Self[PATH_MAX] = "";
  return readlink("/proc/self/exe", Self, sizeof(Self) - 1) <= 0 ||
         strstr(fileName(Self), "cache");
}

/// Builds delete their response files.
void keepResponseFile(const char *Path, const char *Record, int Position) {
  char Copy[PATH_MAX + 16];
  snprintf(Copy, sizeof(Copy), "%s.%d", Record, Position);
  copyFile(Path, Copy);
}

// glibc passes a constructor the arguments of main.
__attribute__((constructor)) void record(int Count, char **Words) {
  const char *LinkerLog = getenv(LinkerLogVariable);
  const char *Log = LinkerLog ? LinkerLog : getenv(LogVariable);
  auto *Program = reinterpret_cast<const char *>(getauxval(AT_EXECFN));
  if (!Log || !Program || Count < 2 ||
      !isTool(Words[0], LinkerLog ? LinkerName : ToolName) || isCache())
    return;
  // What the tool itself runs, such as clang's linker, is not the build's.
  unsetenv(LogVariable);
  note(Log, Program, Words);
}

} // namespace

static bool isTool(const char *Path, const char *Names) {
  regex_t Pattern;
  if (regcomp(&Pattern, Names, REG_EXTENDED | REG_NOSUB))
    return false;
  bool Matches = !regexec(&Pattern, fileName(Path), 0, nullptr, 0);
  regfree(&Pattern);
  return Matches;
}

static void note(const char *Log, const char *Program, char *const *Words) {
  char Record[PATH_MAX], Directory[PATH_MAX];
  snprintf(Record, sizeof(Record), "%s/XXXXXXXXXX", Log);
  FILE *File = fdopen(mkstemp(Record), "w");
  if (!File || !getcwd(Directory, sizeof(Directory)))
    return;
  fprintf(File, "%s%c%s%c", Directory, 0, Program, 0);
  for (int Position = 1; Words[Position]; ++Position) {
    if (Words[Position][0] == '@')
      keepResponseFile(Words[Position] + 1, Record, Position);
    fprintf(File, "%s%c", Words[Position], 0);
  }
  fprintf(File, "end%c", 0);
  fclose(File);
}
