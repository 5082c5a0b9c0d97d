"""Short training runs on small programs, and policies whose choices are known."""

import dataclasses

import numpy as np
from tuned_programs import with_rules, work

from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.stored_link import StoredLink
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.network import Network
from compiler_opt.policy.rules import Rule
from compiler_opt.policy.scaling import Scaling

# `left` has two arguments and loops, `probe` one and none, and `main` none and a loop.
PROGRAM = (
    work("left")
    + """
int table[64], printf(const char *, ...);
__attribute__((noinline)) int probe(int x) { return (x * 37 + 11) & 1023; }
int (*volatile called)(int *, int) = left;
int main(void) {
  for (int i = 0; i < 64; i++) table[i] = probe(i);
  for (int i = 0; i < 6; i++) printf("%d\\n", called(table + i, 9 * i));
}
"""
)


def network(margins):
    """Each action scores above "none" by a * arguments + b * loops + c, given as (a, b, c)."""
    spec = Spec("functions", ("arguments", "loops"), ("none", *margins))
    columns = np.float32([(0, 0, 0), *margins.values()]).T
    # Only the differences between logits may count.
    return Network(spec, Scaling.identity(2), ((columns[:2], columns[2] - 5),))


def choosing(functions, *rules, **fields):
    return dataclasses.replace(with_rules(*rules), functions=functions, **fields)


def preset(*lines):
    return tuple(Rule("*", *line.split()) for line in lines)


def store_link(built, corpus=None):
    StoredLink.parse(built.link_command, built.tree).write(corpus or built.corpus.root)


def train_briefly(project, root, reuse=(), rewrites=0, **settings):
    # TensorFlow takes seconds to import, which the tests that do not train are spared.
    from compiler_opt.search.decisions.inlining.kind import FlipSampling
    from compiler_opt.train.counterfactual import CounterfactualConfig
    from compiler_opt.train.function_choices import FunctionChoicesConfig
    from compiler_opt.train.rewrite_choices import RewriteChoicesConfig
    from compiler_opt.workflows.inlining_setup import InliningSetup
    from compiler_opt.workflows.problem_setup import Recipe, TrainConfig
    from compiler_opt.workflows.train import train

    fit = {"hidden": (8,), "ensemble": 2, "steps_per_round": 100, "batch_size": 32}
    learner = CounterfactualConfig(
        sampling=FlipSampling(compiles=2),
        functions=FunctionChoicesConfig(compiles=3, **fit),
        rewrites=RewriteChoicesConfig(compiles=rewrites, **fit),
        reuse=tuple(map(str, reuse)),
        **fit,
    )
    recipe = Recipe(InliningSetup(), learner, keep_last=True)
    config = TrainConfig(project, root, recipe, **{"num_rounds": 1, **settings})
    return train(config, InlineExecutor())
