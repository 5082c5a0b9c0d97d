// What one compile reports back. plugin_wire.py reads it.

#ifndef COMPILER_OPT_LOG_H
#define COMPILER_OPT_LOG_H

#include "llvm/Support/raw_ostream.h"
#include <string>
#include <vector>

namespace compiler_opt {

struct Log {
  struct Decision {
    uint64_t Site, Caller, Callee;
    uint32_t Action, Inlined;
  };
  enum class Kind : uint64_t { Own, Shared, Imported };
  struct Function {
    uint64_t Key, Fingerprint;
    Kind Linkage;
  };
  struct Reference {
    uint64_t From, To;
  };
  /// Rows of Shapes: the caller's, and the callee's if this was its last use.
  struct Inlining {
    static constexpr uint32_t None = UINT32_MAX;
    uint32_t Decision = None, Before = None, After = None, Removed = None;
  };
  struct Body {
    uint64_t Key, Shape;
  };

  std::vector<std::string> FeatureNames;
  std::vector<Decision> Decisions;
  std::vector<int64_t> Observations;
  /// The functions left after inlining, and who keeps the discardable alive.
  std::vector<Function> Functions;
  std::vector<std::string> FunctionNames;
  std::vector<Reference> References;
  std::vector<std::string> ShapeNames;
  std::vector<int32_t> Shapes;
  std::vector<Inlining> Inlinings;
  /// The module's functions before any inlining, and after all of it.
  std::vector<Body> FirstBodies, LastBodies;

  void write(llvm::raw_ostream &OS) const;
};

} // namespace compiler_opt

#endif
