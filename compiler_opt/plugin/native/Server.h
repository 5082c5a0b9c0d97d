// Serves many compiles of one module from one start of the compiler.
//
// When the inliner is about to start, the compiler forks once per request. So
// loading LLVM, reading the module and the early passes are paid for once.
// plugin.py is the other end.

#ifndef COMPILER_OPT_SERVER_H
#define COMPILER_OPT_SERVER_H

#include "Log.h"
#include "Request.h"

namespace compiler_opt {

struct ServedCompile {
  std::string Folder;
  Request R;
  Log Output;

  void writeLog() const;
};

/// Returns null at once if no client is attached. Otherwise returns only in a
/// forked child, whose standard output is the request's object file.
ServedCompile *serve();

/// Returns the compile that this process was forked for, if any.
ServedCompile *servedCompile();

} // namespace compiler_opt

#endif
