// A dictionary tool: builds a trie of the lines on stdin, or answers them from
// a saved one.

#include <iostream>
#include <marisa/trie.h>
#include <string>
#include <vector>

static void build(const std::vector<std::string> &Lines, const char *Path) {
  marisa::Keyset Keys;
  for (const std::string &Line : Lines)
    Keys.push_back(Line.data(), Line.size());
  marisa::Trie Trie;
  Trie.build(Keys);
  Trie.save(Path);
  std::cout << Trie.num_keys() << " keys in " << Trie.io_size() << " bytes\n";
}

static void answer(const marisa::Trie &Trie, const std::string &Mode,
                   const std::string &Line) {
  marisa::Agent Agent;
  auto Print = [&] {
    std::cout << std::string(Agent.key().ptr(), Agent.key().length()) << '\n';
  };
  Agent.set_query(Line.data(), Line.size());
  if (Mode == "prefixes") {
    while (Trie.common_prefix_search(Agent))
      Print();
  } else if (Mode == "complete") {
    while (Trie.predictive_search(Agent))
      Print();
  } else if (Mode == "key") {
    Agent.set_query(std::stoul(Line));
    Trie.reverse_lookup(Agent);
    Print();
  } else if (Trie.lookup(Agent)) {
    std::cout << Agent.key().id() << '\n';
  }
}

int main(int Argc, char **Argv) try {
  if (Argc != 3) {
    std::cerr << "Usage: marisa build|prefixes|complete|key|id FILE\n";
    return 2;
  }
  std::vector<std::string> Lines;
  for (std::string Line; std::getline(std::cin, Line);)
    Lines.push_back(Line);
  std::string Mode = Argv[1];
  if (Mode == "build") {
    build(Lines, Argv[2]);
    return 0;
  }
  marisa::Trie Trie;
  if (Mode == "id")
    Trie.mmap(Argv[2]);
  else
    Trie.load(Argv[2]);
  for (const std::string &Line : Lines)
    answer(Trie, Mode, Line);
} catch (const std::exception &Error) {
  std::cerr << Error.what() << '\n';
  return 1;
}
