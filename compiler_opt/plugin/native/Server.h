// Serves many compiles of one module from one start of the compiler.
//
// Before the first decision, the compiler forks once per request. So loading
// LLVM, reading the module and the early passes are paid for once. server.py is
// the other end.

#ifndef COMPILER_OPT_SERVER_H
#define COMPILER_OPT_SERVER_H

#include "Log.h"
#include "Request.h"

namespace compiler_opt {

/// Returns at once if no client is attached. Otherwise returns only in a forked
/// child, whose standard output is the request's object file.
void serve();

/// Returns the policy that is linked in, or else the request that this process
/// was forked for, or else null.
const Request *request();

/// Returns null unless this process was forked for a request.
Log *output();
void writeLog();

} // namespace compiler_opt

#endif
