// Generates code for functions, and says what each came to.

#ifndef COMPILER_OPT_CODEGENERATION_H
#define COMPILER_OPT_CODEGENERATION_H

#include "Rewriting.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

/// Symbols go by `symbolKey`, and are sorted.
struct MachineCode {
  /// What a link would store: the code, its jump tables and its unwind entries.
  /// It is 0 if the code generator reported an error.
  uint64_t Bytes = 0;
  uint64_t Frame = 0;
  /// The same for two functions that a linker could fold.
  uint64_t Hash = 0;
  std::vector<uint64_t> References;
  /// One for each tail call; 0 if it is indirect.
  std::vector<uint64_t> TailCalls;
  /// See Repeats.h.
  std::vector<uint64_t> Outlinable;
  Sample Rewritten;
};

uint64_t symbolKey(llvm::StringRef Name);

/// Keeps diagnostics from being printed. What follows needs such a context.
void silence(llvm::LLVMContext &Context);

/// Whether its objects are ELF or WebAssembly, which trials can read.
bool isMeasurable(const llvm::Triple &Target);

/// Adds the code generator to `Passes`, and has `Look` read the object that
/// they make of M. Returns false if there is none.
bool generateObject(
    llvm::Module &M, llvm::TargetMachine &TM,
    std::unique_ptr<llvm::legacy::PassManager> Passes,
    llvm::function_ref<void(const llvm::object::ObjectFile &)> Look);

/// Returns the code of `Functions`, which are all that M defines, with the
/// outliner off. Returns nothing if that gives no object.
std::optional<std::vector<MachineCode>>
generateCode(llvm::Module &M, llvm::ArrayRef<llvm::Function *> Functions,
             llvm::TargetMachine &TM);

/// Whether this thread is generating code that is only to be measured.
bool isInTrial();

} // namespace compiler_opt

#endif
