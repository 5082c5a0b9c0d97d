// Runs the exported model as LLVM's inliner does. Standard input holds a line
// of feature names and then rows of values; each row's decision is printed.

#include "InlinerSizeModel.h"
#include "llvm/Analysis/ReleaseModeModelRunner.h"
#include "llvm/IR/LLVMContext.h"
#include <iostream>
#include <sstream>

int main() {
  std::string Header;
  std::getline(std::cin, Header);
  std::istringstream Names(Header);
  std::vector<llvm::TensorSpec> Features;
  for (std::string Name; Names >> Name;)
    Features.push_back(llvm::TensorSpec::createSpec<int64_t>(Name, {1}));

  llvm::LLVMContext Context;
  llvm::ReleaseModeModelRunner<llvm::InlinerSizeModel> Runner(
      Context, Features, "inlining_decision");
  while (true) {
    for (size_t I = 0; I < Features.size(); ++I)
      if (!(std::cin >> *Runner.getTensor<int64_t>(I)))
        return 0;
    std::cout << Runner.evaluate<int64_t>() << "\n";
  }
}
