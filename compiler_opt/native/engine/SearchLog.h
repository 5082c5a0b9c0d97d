// What the engine tells `tune` and training. search/engine.py reads it. An
// exported plugin logs nothing.

#ifndef COMPILER_OPT_SEARCHLOG_H
#define COMPILER_OPT_SEARCHLOG_H

#include "Engine.h"

namespace compiler_opt {

void logFeatureNames();
void logTrial(llvm::StringRef Kind);

/// Logs, for the network to learn from, what an action saves on a function.
void logLabel(llvm::ArrayRef<int64_t> Features, llvm::StringRef Action,
              int64_t Saving);

/// Logs the rules that turn the candidates' best variants into these, as one
/// step that saves so much.
void logStep(Engine &E, llvm::ArrayRef<Result> Results, int64_t Saved);

} // namespace compiler_opt

#endif
