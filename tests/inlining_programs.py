"""Small programs, and policies with known behaviour, for the inlining tests."""

import json

import numpy as np

from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.corpus.extract import extract_database
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling

FLAGS = ["-Oz", "-fPIC", "-ffunction-sections", "-fdata-sections"]

TEMPLATES = """
#include <string>
#include <vector>
namespace {
struct Row { std::string name; std::vector<int> cells; };
int total(const Row &row) { int sum = 0; for (int cell : row.cells) sum += cell; return sum; }
}
int summarise_NAME(const char *name, int count) {
  std::vector<Row> rows(count);
  for (Row &row : rows) { row.name = name; row.cells.push_back(count); }
  return total(rows.front()) + total(rows.back());
}
"""


def misjudged(tag, helpers=6):
    """C in which the heuristic keeps every helper, though inlining both its calls is smaller."""
    lines = ["int probe(int);"]
    for index in range(helpers):
        name = f"{tag}_{index}"
        lines += [
            f"static int helper_{name}(int *p) {{ return ((p[0] + {index + 3}) ^ p[1]) + "
            f"(p[2] & p[3]) - p[4]; }}",
            f"int first_{name}(int *p) {{ return helper_{name}(p) + 1; }}",
            f"int second_{name}(int *p) {{ return helper_{name}(p) ^ 5; }}",
        ]
    return "\n".join(lines)


def make_corpus(folder, toolchain, sources, flags=FLAGS):
    """Writes `sources` under `folder`/src, and captures them as `folder`/corpus."""
    tree = folder / "src"
    tree.mkdir(parents=True)
    entries = []
    for name, text in sources.items():
        (tree / name).write_text(text)
        command = [toolchain.clang, *flags, "-c", name, "-o", f"{name}.o"]
        entries.append({"directory": str(tree), "file": name, "arguments": command})
    database = tree / "compile_commands.json"
    database.write_text(json.dumps(entries))
    extract_database(database, folder / "corpus", toolchain, InlineExecutor())
    return load_corpora(folder / "corpus")[0]


def constant_policy(spec, inline):
    layer = (np.zeros((len(spec.features), 2), np.float32), np.float32([not inline, inline]))
    return Policy(Network(spec, Scaling.identity(len(spec.features)), (layer,)))


def arbitrary_policy(episode, spec, scaling):
    """A random network that inlines about half of the episode's call sites."""
    observations = episode.observations_for(spec)
    network = Network.initial(spec, Scaling.fit(scaling, observations, 50), (16, 8), seed=1)
    kernel, bias = network.layers[-1]
    logits = network.logits(observations)
    margins = np.unique(logits[:, 1] - logits[:, 0])
    middle = margins[len(margins) // 2 - 1 : len(margins) // 2 + 1].mean()
    last = (100 * kernel, np.float32([100 * middle, 0]) + bias)
    return Policy(Network(spec, network.scaling, (*network.layers[:-1], last)))
