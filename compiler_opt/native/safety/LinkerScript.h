// What the linker scripts of this process's own link single out by name.

#ifndef COMPILER_OPT_LINKERSCRIPT_H
#define COMPILER_OPT_LINKERSCRIPT_H

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/GlobPattern.h"
#include <vector>

namespace compiler_opt {

/// Returns what a script holds, less its comments and punctuation.
std::vector<llvm::StringRef> scriptWords(llvm::StringRef Text);

/// The scripts are not parsed. Every word of theirs counts as a pattern, so
/// the only error is to think a section singled out that is not.
class LinkerScripts {
public:
  /// A linker tells a plugin nothing, so this reads its command line.
  static const LinkerScripts &ofThisLink();

  /// Whether every script that the link names was read.
  bool areKnown() const { return AreKnown; }
  bool placeSections() const { return PlaceSections; }

  /// Whether a pattern takes `Section`, and not all that begin with `Class`,
  /// such as ".text", and a dot.
  bool singleOut(llvm::StringRef Section, llvm::StringRef Class) const;

private:
  LinkerScripts();
  void read(llvm::StringRef Name, bool IsScript);

  bool AreKnown = true, PlaceSections = false;
  /// What a script's name may follow: a root, or a folder and a slash.
  std::vector<std::string> Prefixes = {""};
  llvm::StringSet<> Files, Words;
  std::vector<llvm::GlobPattern> Patterns;
};

} // namespace compiler_opt

#endif
