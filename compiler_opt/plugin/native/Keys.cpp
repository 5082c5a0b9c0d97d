#include "Keys.h"
#include "Server.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MD5.h"

using namespace llvm;

namespace compiler_opt {

std::string sourceName(const Function &F) {
  SmallVector<StringRef, 4> Parts;
  GlobalValue::dropLLVMManglingEscape(F.getName()).split(Parts, '.');
  Parts.erase(std::remove_if(Parts.begin() + 1, Parts.end(),
                             [](StringRef Part) {
                               return Part == "llvm" || all_of(Part, isDigit);
                             }),
              Parts.end());
  return join(Parts, ".");
}

std::string stableName(const Function &F) {
  if (const MDNode *File = F.getMetadata(FileTag))
    return (cast<MDString>(File->getOperand(0))->getString() + ":" +
            sourceName(F))
        .str();
  return sourceName(F);
}

uint64_t nameKey(StringRef Name) { return MD5Hash(Name); }

uint64_t loggedKey(const Function &F) {
  return request()->has("named") ? nameKey(stableName(F)) : functionKey(F);
}

} // namespace compiler_opt
