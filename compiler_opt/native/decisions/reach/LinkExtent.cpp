#include "LinkExtent.h"
#include "CommandLine.h"
#include "LinkerScript.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace compiler_opt {
namespace {

/// These give addresses or padding, name other inputs, or have the code end up
/// in several objects or in another link.
bool upsetsExtent(StringRef Word) {
  static const Regex Upsetting(
      "^(-[ri]$|-[Tb]$|--?(T.|relocatable|script|default-script|section-start|"
      "format|just-symbols|remap-inputs|randomize-section|fat-lto|lto=|"
      "lto-partitions|lto-emit|thinlto-index|"
      "plugin-opt=(lto-partitions|emit-|thinlto-index))|@|"
      "(-z)?(max|common)-page-size)");
  return Upsetting.match(Word);
}

/// Finds files as lld does. Each `add` returns whether all was known.
class InputSizer {
public:
  Extent Total;

  bool addAll(ArrayRef<const char *> Arguments) {
    for (size_t I : seq<size_t>(1, Arguments.size())) {
      if (auto Folder = linkerOption(Arguments, I, 'L', {"library-path"}))
        Folders.push_back(*Folder);
      Sysroot = linkerOption(Arguments, I, 0, {"sysroot"}).value_or(Sysroot);
      Chroot = linkerOption(Arguments, I, 0, {"chroot"}).value_or(Chroot);
    }
    SmallVector<bool> Pushed;
    for (size_t I = 1; I < Arguments.size(); ++I) {
      StringRef Word = Arguments[I],
                Option = Word.starts_with("-") ? Word.ltrim('-') : "";
      if (upsetsExtent(Word))
        return false;
      if (is_contained({"Bstatic", "static", "dn", "non_shared", "n", "N",
                        "nmagic", "omagic"},
                       Option))
        IsStatic = true;
      else if (is_contained({"Bdynamic", "dy", "call_shared"}, Option))
        IsStatic = false;
      else if (Option == "push-state")
        Pushed.push_back(IsStatic);
      else if (Option == "pop-state" && !Pushed.empty())
        IsStatic = Pushed.pop_back_val();
      // What the link writes may be left from an earlier one.
      else if (is_contained({"o", "output", "Map", "dependency-file"}, Option))
        ++I;
      else if (auto Name = linkerOption(Arguments, I, 'l', {"library"})) {
        if (!addLibrary(*Name))
          return false;
        // A word that names no file is the value of an option.
      } else if (Option.empty() && !addFirstOf({Word.str()}).value_or(true)) {
        return false;
      }
    }
    return true;
  }

private:
  std::vector<std::string> inFolders(ArrayRef<std::string> Names) const {
    std::vector<std::string> Paths;
    for (StringRef Folder : Folders)
      for (const std::string &Name : Names)
        Paths.push_back(
            ((Folder.consume_front("=") ? Sysroot : "") + Folder + "/" + Name)
                .str());
    return Paths;
  }

  bool addLibrary(StringRef Name) {
    std::vector<std::string> Names = {("lib" + Name + ".so").str(),
                                      ("lib" + Name + ".a").str()};
    if (Name.consume_front(":"))
      Names = {Name.str(), Name.str()};
    return addFirstOf(inFolders(ArrayRef(Names).drop_front(IsStatic)))
        .value_or(false);
  }

  /// Returns nothing if none is there.
  std::optional<bool> addFirstOf(ArrayRef<std::string> Paths) {
    for (const std::string &Given : Paths) {
      std::string Path =
          (StringRef(Given).starts_with("/") ? Chroot : "").str() + Given;
      if (!sys::fs::is_regular_file(Path))
        continue;
      if (!Seen.insert(Path + (IsStatic ? " static" : "")).second)
        return true;
      auto File = MemoryBuffer::getFile(Path, false, false);
      return File && add(**File);
    }
    return std::nullopt;
  }

  bool add(MemoryBufferRef File) {
    switch (identify_magic(File.getBuffer())) {
    case file_magic::elf_shared_object:
      return true;
    case file_magic::elf_relocatable:
      return addObject(File);
    case file_magic::archive:
      return addArchive(File);
    case file_magic::bitcode: {
      // All but ThinLTO's is in the module that is being compiled.
      auto Info = expectedToOptional(getBitcodeLTOInfo(File));
      return Info && !Info->IsThinLTO;
    }
    case file_magic::unknown:
      return addScript(File);
    default:
      return false;
    }
  }

  bool addObject(MemoryBufferRef File) {
    auto Object =
        expectedToOptional(object::ObjectFile::createELFObjectFile(File));
    if (!Object)
      return false;
    for (object::ELFSectionRef Section : (*Object)->sections()) {
      if (Section.getType() == ELF::SHT_LLVM_DEPENDENT_LIBRARIES)
        return false;
      if (Section.getFlags() & ELF::SHF_ALLOC)
        (Section.getFlags() & ELF::SHF_WRITE ? Total.Writable
                                             : Total.ReadOnly) +=
            Section.getSize() + Section.getAlignment().value();
    }
    for (const object::SymbolRef &Symbol : (*Object)->symbols())
      if (expectedToOptional(Symbol.getFlags()).value_or(0) &
          object::SymbolRef::SF_Common)
        Total.Writable += Symbol.getCommonSize() + Symbol.getAlignment();
    return true;
  }

  bool addArchive(MemoryBufferRef File) {
    auto Archive = expectedToOptional(object::Archive::create(File));
    if (!Archive)
      return false;
    Error Failure = Error::success();
    bool IsKnown = true;
    for (const auto &Member : (*Archive)->children(Failure)) {
      auto Content = expectedToOptional(Member.getMemoryBufferRef());
      IsKnown &= Content && add(*Content);
    }
    return !errorToBool(std::move(Failure)) && IsKnown;
  }

  /// The C library is often a script that names its parts. A list of symbols
  /// or of versions is text too, and names none.
  bool addScript(MemoryBufferRef File) {
    std::vector<StringRef> Words = scriptWords(File.getBuffer());
    auto Has = [&](StringRef Word) { return is_contained(Words, Word); };
    if (Has("SECTIONS") || Has("INCLUDE") || Has("SEARCH_DIR"))
      return false;
    return !(Has("GROUP") || Has("INPUT")) || all_of(Words, [&](StringRef
                                                                    Word) {
      if (Word.consume_front("-l"))
        return addLibrary(Word);
      StringRef Beside = sys::path::parent_path(File.getBufferIdentifier());
      std::vector<std::string> Paths = {
          ((Word.starts_with("/") ? Sysroot : Beside) + "/" + Word).str(),
          Word.str()};
      append_range(Paths, inFolders({Word.str()}));
      return addFirstOf(Paths).value_or(Word.find_first_of("./") == Word.npos);
    });
  }

  std::vector<StringRef> Folders;
  StringRef Sysroot, Chroot;
  bool IsStatic = false;
  StringSet<> Seen;
};

} // namespace

std::optional<Extent> extentOfOtherInputs() {
  InputSizer Sizer;
  if (commandLine().empty() || !Sizer.addAll(commandLine()))
    return std::nullopt;
  return Sizer.Total;
}

} // namespace compiler_opt
