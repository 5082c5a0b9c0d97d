// What Python asks of one compile: named arrays, which wire.py writes.

#ifndef COMPILER_OPT_REQUEST_H
#define COMPILER_OPT_REQUEST_H

#include "Network.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Function.h"
#include <cstring>

namespace compiler_opt {

class Request {
public:
  /// `Bytes` must outlive the request.
  explicit Request(llvm::StringRef Bytes);

  /// A policy with presets knows only their targets. This adds the rules for
  /// `Target`, or else drops the networks.
  void adoptPreset(llvm::StringRef Target);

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

  bool hasRules() const { return !RuleKinds.empty() || HasMoves; }
  bool hasRules(llvm::StringRef Kind) const { return RuleKinds.contains(Kind); }
  /// Whether a rule, a network or the engine may make such a choice.
  bool mayChoose(llvm::StringRef Kind) const { return HasMoves || hasRules(Kind); }

  auto ruleKinds() const { return RuleKinds.keys(); }

  std::optional<llvm::StringRef> ownChoice(const llvm::Function &F,
                                           llvm::StringRef Kind) const;
  llvm::StringRef commonChoice(llvm::StringRef Kind) const {
    return Choices.lookup({"*", Kind});
  }
  /// Returns the choice of F's rule of this kind, or else of the rule for "*".
  llvm::StringRef choice(const llvm::Function &F, llvm::StringRef Kind) const;

  llvm::ArrayRef<llvm::StringRef> lateCallees(llvm::StringRef Caller) const;

  /// Returns the choice of the rule for "FILE:*".
  llvm::StringRef fileChoice(llvm::StringRef File, llvm::StringRef Kind) const {
    return Choices.lookup({(File + ":*").str(), Kind});
  }
  /// Whether rules call a file this, where its name alone would not do.
  bool knowsFile(llvm::StringRef Name) const { return Files.contains(Name); }

  llvm::ArrayRef<llvm::StringRef> options() const { return Options; }
  /// Whether a rule asks for the option, and not only a preset.
  bool hasOwnOption(llvm::StringRef Name) const {
    return llvm::is_contained(options().take_front(NumOwnOptions), Name);
  }
  /// A preset's settings of LLVM's own options, which `options` leaves out.
  llvm::ArrayRef<llvm::StringRef> presetSettings() const { return Settings; }
  bool hasOption(llvm::StringRef Name) const {
    return llvm::is_contained(Options, Name);
  }

private:
  void addRules(llvm::StringRef Array, bool IsPreset);

  bool HasOwnChoices = false, HasMoves = false;
  llvm::StringMap<std::vector<llvm::StringRef>> LateCallees;
  size_t NumOwnOptions = 0;
  llvm::StringSet<> RuleKinds, Files;
  std::vector<llvm::StringRef> Options, Settings;
  /// By function and kind.
  llvm::DenseMap<std::pair<llvm::StringRef, llvm::StringRef>, llvm::StringRef>
      Choices;
  llvm::StringMap<llvm::StringRef> Arrays;
};

} // namespace compiler_opt

#endif
