// The most that the other inputs of this process's own link can add to it.

#ifndef COMPILER_OPT_LINKEXTENT_H
#define COMPILER_OPT_LINKEXTENT_H

#include <cstdint>
#include <optional>

namespace compiler_opt {

/// Bytes of address space, with what aligns them.
struct Extent {
  uint64_t ReadOnly = 0, Writable = 0;
};

/// Counts every member of every archive, needed or not. Returns nothing if an
/// input cannot be sized, or if a script or an option may move sections apart.
std::optional<Extent> extentOfOtherInputs();

} // namespace compiler_opt

#endif
