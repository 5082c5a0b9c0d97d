// Includes model.inc as LLVM does, and runs it on the input that
// release_runner.cpp takes. An embedding is named once for each element.

#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace llvm {
namespace inliner_Model1_ns {
#include "model.inc"
} // namespace inliner_Model1_ns
} // namespace llvm

int main() {
  llvm::inliner_Model1_ns::Model Model;
  int64_t Unread;
  std::vector<std::pair<const char *, void *>> Inputs;
  std::map<std::string, int> Elements;
  char Name[64], After = ' ';
  while (After != '\n' && scanf("%63s%c", Name, &After) == 2) {
    auto Found = Model.reflectionMap.find(Name);
    if (Found == Model.reflectionMap.end())
      Inputs.push_back({"%ld", &Unread});
    else if (Found->first.find("embedding") == std::string::npos)
      Inputs.push_back({"%ld", Found->second});
    else
      Inputs.push_back(
          {"%f", Found->second + sizeof(float) * Elements[Name]++});
  }
  while (true) {
    for (auto [Format, Place] : Inputs)
      if (scanf(Format, Place) != 1)
        return 0;
    printf("%ld\n", Model());
  }
}
