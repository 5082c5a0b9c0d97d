#include "LinkerScript.h"
#include "CommandLine.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace compiler_opt {
std::vector<StringRef> scriptWords(StringRef Text) {
  constexpr StringRef Breaks = " \t\r\n(){};,\"";
  std::vector<StringRef> Words;
  while (!Text.empty()) {
    if (Text.consume_front("/*")) {
      Text = Text.split("*/").second;
    } else if (Text.consume_front("\"")) {
      std::tie(Words.emplace_back(), Text) = Text.split('"');
    } else if (Breaks.contains(Text.front())) {
      Text = Text.drop_front();
    } else {
      Words.push_back(Text.take_front(Text.find_first_of(Breaks)));
      Text = Text.drop_front(Words.back().size());
    }
  }
  return Words;
}

const LinkerScripts &LinkerScripts::ofThisLink() {
  static const LinkerScripts Scripts;
  return Scripts;
}

LinkerScripts::LinkerScripts() {
  ArrayRef<const char *> Arguments = commandLine();
  AreKnown = !Arguments.empty();
  for (size_t I = 1; I < Arguments.size(); ++I)
    if (auto Folder = linkerOption(Arguments, I, 'L',
                                   {"library-path", "chroot", "sysroot"}))
      Prefixes.push_back((*Folder + "/").str());
  for (size_t I = 1; I < Arguments.size(); ++I) {
    StringRef Word = Arguments[I];
    if (auto Name =
            linkerOption(Arguments, I, 'T', {"script", "default-script", "dT"}))
      read(*Name, /*IsScript=*/true);
    // What the link writes may be left from an earlier one.
    else if (is_contained({"o", "output", "Map", "dependency-file"},
                          Word.ltrim('-')))
      ++I;
    // A response file that is gone may have named a script.
    else if (Word.starts_with("@"))
      AreKnown = false;
    else if (Word.consume_front("-l:") || !Word.starts_with("-"))
      read(Word, /*IsScript=*/false);
  }
  for (StringRef Word : Words.keys())
    if (Word.find_first_of("*?[") != StringRef::npos)
      if (auto Pattern = expectedToOptional(GlobPattern::create(Word)))
        Patterns.push_back(std::move(*Pattern));
}

/// Any input that is no object or library is a script to the linker.
void LinkerScripts::read(StringRef Name, bool IsScript) {
  auto Prefix = find_if(Prefixes, [&](const std::string &Prefix) {
    return sys::fs::is_regular_file(Prefix + Name);
  });
  if (Prefix == Prefixes.end()) {
    AreKnown &= !IsScript;
    return;
  }
  std::string Path = *Prefix + Name.str();
  file_magic Magic;
  if (!IsScript && !identify_magic(Path, Magic) && Magic != file_magic::unknown)
    return;
  if (!Files.insert(Path).second)
    return;
  auto Text = MemoryBuffer::getFile(Path);
  AreKnown &= bool(Text);
  if (!Text || (!IsScript && (*Text)->getBuffer().contains('\0')))
    return;
  if (sys::path::has_parent_path(Path))
    Prefixes.push_back((sys::path::parent_path(Path) + "/").str());
  StringRef Before;
  for (StringRef Word : scriptWords((*Text)->getBuffer())) {
    PlaceSections |= Word.ends_with("SECTIONS");
    if (Before == "SEARCH_DIR")
      Prefixes.push_back((Word + "/").str());
    if (Before == "INCLUDE")
      read(Word, /*IsScript=*/true);
    Before = Word;
    Words.insert(Word);
  }
}

bool LinkerScripts::singleOut(StringRef Section, StringRef Class) const {
  if (!PlaceSections)
    return false;
  std::string AnyOther = (Class + ".\1").str();
  return Words.contains(Section) ||
         any_of(Patterns, [&](const GlobPattern &Pattern) {
           return Pattern.match(Section) && !Pattern.match(AnyOther);
         });
}

} // namespace compiler_opt
