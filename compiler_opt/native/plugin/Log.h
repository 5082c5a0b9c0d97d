// What one compile reports back: named arrays, which wire.py reads.

#ifndef COMPILER_OPT_LOG_H
#define COMPILER_OPT_LOG_H

#include "Tables.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/raw_ostream.h"
#include <array>
#include <memory>
#include <vector>

namespace compiler_opt {

class Log {
public:
  /// Every use of one name must give the same `Row`.
  template <typename Row> std::vector<Row> &table(llvm::StringRef Name) {
    std::unique_ptr<AnyTable> &Slot = Tables[Name];
    if (!Slot)
      Slot = std::make_unique<Table<Row>>();
    return static_cast<Table<Row> &>(*Slot).Rows;
  }

  void addWord(llvm::StringRef Name, llvm::StringRef Word) {
    std::vector<char> &Text = table<char>(Name);
    Text.insert(Text.end(), Word.begin(), Word.end());
    Text.push_back('\0');
  }

  /// Says that one function's body went into another.
  void noteCopy(uint64_t Source, uint64_t Target) {
    table<std::array<uint64_t, 2>>(tables::Copies).push_back({Source, Target});
  }

  void write(llvm::raw_ostream &OS) const {
    auto Write = [&](llvm::StringRef Bytes) {
      uint64_t Size = Bytes.size();
      OS.write(reinterpret_cast<const char *>(&Size), sizeof(Size)) << Bytes;
    };
    for (const auto &Entry : Tables) {
      Write(Entry.first());
      Write(Entry.second->bytes());
    }
    Write("");
  }

  /// The keys of functions whose bodies may be on loan from another binary.
  llvm::DenseSet<uint64_t> Borrowed;

private:
  struct AnyTable {
    virtual ~AnyTable() = default;
    virtual llvm::StringRef bytes() const = 0;
  };
  template <typename Row> struct Table : AnyTable {
    std::vector<Row> Rows;
    llvm::StringRef bytes() const override {
      return {reinterpret_cast<const char *>(Rows.data()),
              Rows.size() * sizeof(Row)};
    }
  };
  llvm::StringMap<std::unique_ptr<AnyTable>> Tables;
};

} // namespace compiler_opt

#endif
