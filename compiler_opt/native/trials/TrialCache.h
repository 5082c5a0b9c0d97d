// Keeps a module's trials for its next build, in the folder that the
// environment variable COMPILER_OPT_TRIAL_CACHE names.

#ifndef COMPILER_OPT_TRIALCACHE_H
#define COMPILER_OPT_TRIALCACHE_H

#include "CodeGeneration.h"
#include <unordered_map>

namespace compiler_opt {

/// A module has one file, which holds just the trials of its last build. A file
/// that is missing, damaged or for other options only costs time.
class TrialCache {
public:
  /// Returns null if there is to be no cache.
  static std::unique_ptr<TrialCache> open(const llvm::Module &M,
                                          const llvm::TargetMachine &TM);

  const MachineCode *find(uint64_t Key);
  void add(uint64_t Key, const MachineCode &Code);
  void save() const;

private:
  TrialCache(std::string Path, uint64_t Setting);

  struct Entry {
    MachineCode Code;
    bool IsUsed;
  };
  std::string Path;
  /// A hash of all that code depends on, beside its function.
  uint64_t Setting;
  std::unordered_map<uint64_t, Entry> Entries;
  bool HasGrown = false;
};

} // namespace compiler_opt

#endif
