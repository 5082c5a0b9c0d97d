// Takes a compile's policy from the folder that server.py names, and serves
// many compiles of one module from one start of the compiler or linker.
//
// A server forks once per request, so the work before the fork is paid for
// once.

#ifndef COMPILER_OPT_SERVER_H
#define COMPILER_OPT_SERVER_H

#include "Log.h"
#include "Request.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

enum class ForkPoint {
  /// As the inliner that the rules steer starts.
  Steering,
  /// When all that is left is each function's own choices. A search forks
  /// here.
  Finish,
};

/// Returns at once unless a client waits for M at this point. Otherwise returns
/// only in a forked child, whose standard output is the request's object file.
void serve(llvm::Module &M, ForkPoint Point);
bool isServing();

/// Returns the policy that is linked in, or else the folder's latest request,
/// or else null.
const Request *request();

/// Returns what `request` did before any fork.
const Request *firstRequest();

/// Returns this thread's log; null in an exported plugin.
Log *output();
/// Returns where to write a file about M, and creates nothing.
std::string outputPath(const llvm::Module &M, llvm::StringRef Suffix);
/// Writes the log, and starts another.
void writeLog(const llvm::Module &M);
[[noreturn]] void writeLogAndExit(const llvm::Module &M);

} // namespace compiler_opt

#endif
