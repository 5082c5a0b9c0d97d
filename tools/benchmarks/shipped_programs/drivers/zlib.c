// zlib's minigzip and its test program in one binary. With no arguments it runs
// the tests.

#define main testMain
#include "test/example.c"
#undef main

#define main minigzipMain
#include "test/minigzip.c"
#undef main

int main(int Argc, char **Argv) {
  return Argc == 1 ? testMain(Argc, Argv) : minigzipMain(Argc, Argv);
}
