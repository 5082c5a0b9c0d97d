"""What the suite forces on: each thing that the product offers, and mixtures of them."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.core.errors import FormatError
from compiler_opt.policy import store
from compiler_opt.policy.inlining import HEURISTIC_SPEC
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.policy.rules import EVERY, INLINE, KEEP, LATE_INLINE, OPTION, Rule, Rules, edited
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.decisions import kinds
from compiler_opt.search.decisions.passes import ir_skipping
from compiler_opt.search.function_network import rewrites_spec
from compiler_opt.search.search import SearchContext, SearchSpace
from conformance.building import Steering
from conformance.random_rules import random_rules

# A kind of rule, and a word of it.
Choice = tuple[str, str]
# From the program's functions, and a source of chance.
Transformation = Callable[[Sequence[str], np.random.Generator], Policy]

# What the plugin does when it has rules, none of which applies.
CONTROL = "no-rule"
# Stored policies may hold these, whether or not they are still on offer.
_STORED = [
    *(
        (OPTION, word)
        for word in ("merge-functions", "no-plt", "no-plt-in-link", "tiny-code-model")
    ),
    *((OPTION, word) for word in ("rerun-oz", "inline-late", "save-restore", "store-arguments")),
    (OPTION, "steer-compiles"),
    (OPTION, "rerun-oz-in-link"),
    (OPTION, "-global-merge-on-const"),
    (OPTION, "-enable-global-merge-func"),
    (OPTION, "-consthoist-gep"),
    (OPTION, "-machine-outliner-reruns=3"),
    (OPTION, "-homogeneous-prolog-epilog"),
    (OPTION, "-tail-merge-size=1"),
    (OPTION, "-enable-pre=false"),
    (OPTION, "-enable-load-pre=false"),
    (OPTION, "-disable-licm-promotion"),
    *(("add", word) for word in ("gvn-hoist", "slsr", "separate-const-offset-from-gep")),
    *(("add", word) for word in ("scalarizer<load-store>", "load-store-vectorizer")),
    ("layout", "2"),
]
_PRESET_TARGETS = ("x86-64", "aarch64", "thumb-2", "riscv")
# Nested calls multiply, so all of a large program's would take too long.
_LATE_CALLEES = 12
_NO_LIMIT = Safety(max_frame_growth=1 << 20)


@dataclasses.dataclass(frozen=True)
class Transformations:
    """Those of one architecture, by name.

    Attributes:
      single: One option or move each, for every function.
    """

    single: dict[str, Transformation]
    mixed: dict[str, Transformation]

    def __getitem__(self, name: str) -> Transformation:
        if name == CONTROL:
            return _fixed(with_rules([Rule("no_such_function", "skip", "machine-sink")]))
        return (self.single | self.mixed)[name]


def with_rules(rules: Iterable[Rule]) -> Policy:
    overrides = Rules(named=edited((), (), list(rules)))
    return Policy(rules=overrides, safety=_NO_LIMIT)


def with_nothing_placed(policy: Policy) -> Policy:
    """In bare-metal code, the plugin otherwise holds most transformations back."""
    rules = edited(policy.rules.named, (), [Rule(EVERY, "placement", "default")])
    placed = dataclasses.replace(policy.rules, named=rules)
    try:
        return _reloaded(dataclasses.replace(policy, rules=placed))
    except FormatError:
        # The suite also runs on releases that have no such rule, to show their faults.
        return policy


def _for_every_function(choices: Iterable[Choice]) -> list[Rule]:
    words: dict[str, list[str]] = {}
    for kind, word in dict.fromkeys(choices):
        words.setdefault(kind, []).append(word)
    options = [Rule(EVERY, OPTION, word) for word in words.pop(OPTION, [])]
    return options + [Rule(EVERY, kind, ",".join(own)) for kind, own in words.items()]


def _fixed(policy: Policy) -> Transformation:
    return lambda functions, rng: policy


def _forcing(choices: Iterable[Choice], answer: str = "") -> Transformation:
    """`answer` is the kind of an inlining rule for every callee."""
    rules = _for_every_function(choices)
    return lambda functions, rng: with_rules(
        [*rules, *(Rule(EVERY, answer, callee) for callee in functions if answer)]
    )


def _inlining_late(functions: Sequence[str], rng: np.random.Generator) -> Policy:
    """The inliner keeps every call that it may, and each caller then takes in a few callees."""
    kept = [Rule(EVERY, KEEP, callee) for callee in functions]
    callees = (rng.permutation(functions)[:_LATE_CALLEES].tolist() for _ in functions)
    pairs = zip(functions, callees, strict=True)
    return with_rules([*kept, *(Rule(f, LATE_INLINE, g) for f, own in pairs for g in own)])


def _rewriting(runner: CompilationRunner, choices: Iterable[Choice]) -> Transformation:
    """An untrained network makes about half of all the rewrites, for several rounds."""
    names, features = kinds.rewrites_and_features(runner.toolchain)
    spec, scaling = rewrites_spec(features, names), Scaling.identity(len(features), "log")

    def policy(functions: Sequence[str], rng: np.random.Generator) -> Policy:
        kernel = rng.normal(0, 0.3, (len(features), len(spec.actions))).astype(np.float32)
        network = Network(spec, scaling, ((kernel, np.zeros(len(spec.actions), np.float32)),))
        return dataclasses.replace(with_rules(_for_every_function(choices)), rewrites=network)

    return policy


def _always(inline: bool) -> Policy:
    """Returns a network with one answer, and no limits, as in the first release."""
    layer = (np.zeros((2, 2), np.float32), np.array([not inline, inline], np.float32))
    return Policy(Network(HEURISTIC_SPEC, Scaling.identity(2), (layer,)))


def _reloaded(policy: Policy) -> Policy:
    with tempfile.TemporaryDirectory() as folder:
        store.save_policy(policy, Path(folder))
        return store.load_policy(folder)


def search_spaces(
    runner: CompilationRunner, family: str, allow_slower: bool = True
) -> list[SearchSpace]:
    context = SearchContext(runner, family, Policy(), None, allow_slower)
    return kinds.search_spaces(list(kinds.KINDS), context)[0]


@functools.cache
def on_offer(runner: CompilationRunner, family: str) -> Transformations:
    usual, slower = search_spaces(runner, family, allow_slower=False), search_spaces(runner, family)
    listed = [option for space in (*usual, *slower) for option in space.options]
    options = [(option.kind, option.word) for option in listed]
    first = [(o.kind, o.word) for space in usual for o in space.options if o.is_default]
    moves = [
        (move.kind, move.word + ":1" * move.takes_seed)
        for space in slower
        for move in space.moves
        if move.word
    ]
    moves += [(ir_skipping.RULE_KIND, word) for word in ir_skipping.WORDS]
    old_rules = _for_every_function(_STORED)
    presets = dict.fromkeys(_PRESET_TARGETS, tuple(sorted(old_rules)))
    single = {":".join(each): _forcing([each]) for each in (*options, *moves)}
    if (learned := "rewrite:learned") in single:
        single[learned] = _rewriting(runner, [])
    mixed = {
        "pretrained": _fixed(store.load_policy(store.PRETRAINED)),
        "first-options": _forcing(first),
        "every-option": _forcing(options),
        "every-move": _forcing(moves),
        "everything": _forcing([*options, *moves]),
        "inline-everything": _forcing(first, INLINE),
        # With `rerun-oz`, LLVM's own inliner would have had its turn before the rules.
        "keep-everything": _forcing([], KEEP),
        "late-inline": _inlining_late,
        "rewrite-at-random": _rewriting(runner, first),
        "much-effort": _fixed(dataclasses.replace(with_rules([]), effort=12)),
        "random-rules": lambda functions, rng: with_rules(random_rules(slower, functions, rng)),
        "stored-rules": _fixed(_reloaded(with_rules(old_rules))),
        "stored-presets": _fixed(_reloaded(dataclasses.replace(with_rules([]), presets=presets))),
        "no-safety": _fixed(store.load_policy(store.PRETRAINED_DIR / "inlining-standard")),
        "no-safety-inline": _fixed(_always(inline=True)),
        "no-safety-keep": _fixed(_always(inline=False)),
    }
    return Transformations(single, mixed)


def steering(runner: CompilationRunner, policy: Policy, logs_names: bool = False) -> Steering:
    extra = InlinerFlag.LOG_DECISIONS | InlinerFlag.LOG_NAMES if logs_names else 0
    return Steering(training_plugin(runner.toolchain), runner.request(policy, extra))
