#include "Log.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace compiler_opt {
namespace {

template <typename T> void writeArray(raw_ostream &OS, const T &Values) {
  uint64_t Size = Values.size() * sizeof(*Values.data());
  OS.write(reinterpret_cast<const char *>(&Size), sizeof(Size));
  OS.write(reinterpret_cast<const char *>(Values.data()), Size);
}

} // namespace

void Log::write(raw_ostream &OS) const {
  writeArray(OS, join(FeatureNames, " "));
  writeArray(OS, Decisions);
  writeArray(OS, Observations);
  writeArray(OS, Functions);
  writeArray(OS, join(FunctionNames, StringRef("\0", 1)));
  writeArray(OS, References);
  writeArray(OS, join(ShapeNames, " "));
  writeArray(OS, Shapes);
  writeArray(OS, Inlinings);
  writeArray(OS, FirstBodies);
  writeArray(OS, LastBodies);
}

} // namespace compiler_opt
