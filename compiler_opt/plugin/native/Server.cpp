#include "Server.h"
#include "llvm/Support/MemoryBuffer.h"
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

// Defined by the file that build.py generates; the size is 0 for training.
extern "C" const char CompilerOptPolicy[];
extern "C" const size_t CompilerOptPolicySize;

using namespace llvm;

namespace compiler_opt {
namespace {

struct ServedCompile {
  std::string Folder;
  Request R;
  Log Output;
} *Served = nullptr;

[[noreturn]] void giveUp(const Twine &What, std::error_code Error) {
  errs() << "compiler-opt: cannot " << What << ": " << Error.message() << "\n";
  _exit(1);
}

[[noreturn]] void giveUp(const Twine &What) {
  giveUp(What, std::error_code(errno, std::generic_category()));
}

void becomeCompile(const std::string &Folder, pid_t Parent) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  if (getppid() != Parent)
    _exit(1);
  int Object =
      open((Folder + "/output.o").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (Object < 0 || dup2(Object, STDOUT_FILENO) < 0)
    giveUp("write the object");
  auto Bytes = MemoryBuffer::getFile(Folder + "/request");
  if (!Bytes)
    giveUp("read the request", Bytes.getError());
  Served =
      new ServedCompile{Folder, Request(Bytes->release()->getBuffer()), {}};
}

} // namespace

const Request *request() {
  if (!CompilerOptPolicySize)
    return Served ? &Served->R : nullptr;
  static const Request Baked({CompilerOptPolicy, CompilerOptPolicySize});
  return &Baked;
}

Log *output() { return Served ? &Served->Output : nullptr; }

void writeLog() {
  std::error_code Error;
  raw_fd_ostream OS(Served->Folder + "/log", Error);
  if (Error)
    giveUp("write the log", Error);
  Served->Output.write(OS);
}

void serve() {
  if (CompilerOptPolicySize)
    return;
  const char *Folder = std::getenv("COMPILER_OPT_SERVE_FOLDER");
  const char *Descriptor = std::getenv("COMPILER_OPT_SERVE_SOCKET");
  if (Served || !Folder || !Descriptor)
    return;
  int Socket = std::atoi(Descriptor);
  pid_t Parent = getpid();
  for (char Go; read(Socket, &Go, 1) == 1;) {
    pid_t Child = fork();
    if (Child < 0)
      giveUp("fork");
    if (Child == 0) {
      close(Socket);
      becomeCompile(Folder, Parent);
      return;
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
