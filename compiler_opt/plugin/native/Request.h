// What Python asks of one compile: named arrays, which wire.py writes.

#ifndef COMPILER_OPT_REQUEST_H
#define COMPILER_OPT_REQUEST_H

#include "Network.h"
#include "llvm/ADT/StringMap.h"
#include <cstring>

namespace compiler_opt {

class Request {
public:
  /// `Bytes` must outlive the request.
  explicit Request(llvm::StringRef Bytes);

  bool has(llvm::StringRef Name) const { return Arrays.contains(Name); }

  /// An array that the request lacks is empty.
  template <typename T> std::vector<T> array(const llvm::Twine &Name) const {
    llvm::StringRef Bytes = Arrays.lookup(Name.str());
    std::vector<T> Values(Bytes.size() / sizeof(T));
    if (!Values.empty())
      std::memcpy(Values.data(), Bytes.data(), Values.size() * sizeof(T));
    return Values;
  }

  uint64_t number(const llvm::Twine &Name) const {
    std::vector<uint64_t> Values = array<uint64_t>(Name);
    return Values.empty() ? 0 : Values.front();
  }

  std::vector<llvm::StringRef> words(const llvm::Twine &Name) const;

  /// Returns the network of a kind of decision. It has no layers if there is
  /// none.
  Network network(llvm::StringRef Kind) const;

private:
  llvm::StringMap<llvm::StringRef> Arrays;
};

} // namespace compiler_opt

#endif
