#include "Server.h"
#include "BuildContext.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Defined by the file that plugin_build.py generates; the size is 0 for
// training.
extern "C" const char CompilerOptPolicy[];
extern "C" const size_t CompilerOptPolicySize;

using namespace llvm;

namespace compiler_opt {
namespace {

/// The request that this process was forked for.
const Request *Served = nullptr;
thread_local Log *CurrentLog = nullptr;

const char *setting(const char *Name) {
  return CompilerOptPolicySize ? nullptr : std::getenv(Name);
}

const char *folder() {
  static const char *Folder = setting("COMPILER_OPT_SERVE_FOLDER");
  return Folder;
}

[[noreturn]] void giveUp(const Twine &What,
                         std::error_code Error = {errno,
                                                  std::generic_category()}) {
  errs() << "compiler-opt: cannot " << What << ": " << Error.message() << "\n";
  _exit(1);
}

const Request *readRequest(StringRef Name) {
  auto Bytes = MemoryBuffer::getFile(
      Twine(folder()) + "/" + Name, /*IsText=*/false,
      /*RequiresNullTerminator=*/false, /*IsVolatile=*/true);
  if (!Bytes)
    giveUp("read the request", Bytes.getError());
  Request *R = new Request(Bytes->release()->getBuffer(), targetName());
  // The linker has read its inputs, which is all that was wanted of it.
  if (R->Purpose == Mode::Stop)
    _exit(0);
  return R;
}

const Request *builtInRequest() {
  return new Request({CompilerOptPolicy, CompilerOptPolicySize}, targetName());
}

void becomeCompile(pid_t Parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != Parent)
    _exit(1);
  int Object = open((std::string(folder()) + "/output.o").c_str(),
                    O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (Object < 0 || dup2(Object, STDOUT_FILENO) < 0)
    giveUp("write the object");
  Served = readRequest("trial");
}

} // namespace

const Request *request() { return Served ? Served : firstRequest(); }

const Request *firstRequest() {
  static const Request *First = CompilerOptPolicySize ? builtInRequest()
                                : folder()            ? readRequest("request")
                                                      : nullptr;
  return First;
}

bool isServing() { return setting("COMPILER_OPT_SERVE_SOCKET"); }

Log *output() {
  // A server reports only on what follows its fork.
  if (!folder() || (isServing() && !Served))
    return nullptr;
  if (!CurrentLog)
    CurrentLog = new Log;
  return CurrentLog;
}

std::string outputPath(const Module &M, StringRef Suffix) {
  uint64_t Unit = Served ? 0 : xxh3_64bits(M.getModuleIdentifier());
  return (Twine(folder()) + "/" + Twine(Unit) + Suffix).str();
}

void writeLog(const Module &M) {
  std::error_code Error;
  raw_fd_ostream OS(outputPath(M, ".log"), Error);
  if (Error)
    giveUp("write the log", Error);
  output()->write(OS);
  delete std::exchange(CurrentLog, nullptr);
}

void writeLogAndExit(const Module &M) {
  writeLog(M);
  std::_Exit(0);
}

void serve(Module &M, ForkPoint Point) {
  if (Served || !isServing())
    return;
  const Request &R = *request();
  if ((R.Purpose == Mode::Search) != (Point == ForkPoint::Finish) ||
      (!R.Unit.empty() && R.Unit != M.getModuleIdentifier()))
    return;
  // Debug information changes no code, and would slow every trial.
  if (Point == ForkPoint::Finish)
    StripDebugInfo(M);
#ifdef __GLIBC__
  // Or every child would tidy the heap for itself.
  malloc_trim(0);
#endif
  int Socket = std::atoi(setting("COMPILER_OPT_SERVE_SOCKET"));
  pid_t Parent = getpid();
  for (char Go; read(Socket, &Go, 1) == 1;) {
    pid_t Child = fork();
    if (Child < 0)
      giveUp("fork");
    if (Child == 0) {
      close(Socket);
      return becomeCompile(Parent);
    }
    int Status;
    while (waitpid(Child, &Status, 0) < 0)
      if (errno != EINTR)
        giveUp("wait for the compile");
    if (write(Socket, &Status, sizeof(Status)) != sizeof(Status))
      break;
  }
  _exit(0);
}

} // namespace compiler_opt
