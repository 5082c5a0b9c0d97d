"""What Python asks of the plugin. native/policy/Request.cpp is the other end."""

from __future__ import annotations

import dataclasses
import enum
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.rule_keys import keyed_rules
from compiler_opt.compiler.wire import numbers, words
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rule, files_of, name_key

_SCALINGS = ("linear", "log", "quantile")


class Mode(enum.IntEnum):
    """What a compile is for. Request.h says what each does."""

    BUILD = 0
    LIST = 1
    MEASURE = 2
    SEARCH = 3
    DESCRIBE = 4
    STOP = 5


class InlinerFlag(enum.IntFlag):
    """How our advisor works, and what it logs. With none, LLVM's own advisor stays."""

    NONE = 0
    STANDARD = 1
    EXTENDED = 2
    SAMPLE = 4
    LOG_DECISIONS = 8
    LOG_ESTIMATOR_FEATURES = 16
    SKIP_CODE_GENERATION = 32
    OMIT_FEATURES = 64
    LOG_NAMES = 128


@dataclasses.dataclass(frozen=True)
class ProgramFacts:
    """What one module cannot tell of the whole program.

    Attributes:
      files: What rules call the files whose names alone would not do.
      vouched: The files that the linker script places nothing of.
    """

    files: tuple[str, ...] = ()
    vouched: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class SearchTask:
    """The engine ends once it has spent the policy's effort or `seconds`, and by the time `end`.

    Attributes:
      functions: Those to search. Others change only by having these inlined.
      kinds: The kinds of rule to try.
      max_frames: The most stack that a function may take, where a link has shown LLVM's own.
      failed: What earlier searches tried in vain.
      is_labelling: Whether to adopt nothing, and try one move at a time.
      labels_rewrites: Whether to try single rewrites, and nothing else.
    """

    functions: Sequence[str] = ()
    kinds: Sequence[str] = ()
    seed: int = 0
    seconds: float | None = None
    end: float = math.inf
    allow_slower: bool = False
    max_frames: Mapping[str, int] = dataclasses.field(default_factory=dict)
    failed: bytes = b""
    is_labelling: bool = False
    labels_rewrites: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """`Request()` changes nothing.

    Attributes:
      seed: With one, the inliner's answers are sampled.
      guide: Ranks the trials where the policy has no network for functions, and chooses nothing.
      uses_names: Whether the log names functions as rules do, even if nothing else needs that.
      ignores_placement: Whether to steer code that an unseen linker script may place.
      unit: The one module of a link that a server is for.
      logged_passes: Those whose runs to log, as decisions.
      known, repeats: To MEASURE: the fingerprints that need no code, and the outliner's table.
      choices: To DESCRIBE: the pairs of a kind of rule and a choice to look for in this LLVM.
      digest: Stands for an exported plugin.
    """

    mode: Mode = Mode.BUILD
    policy: Policy = dataclasses.field(default_factory=Policy)
    inliner: InlinerFlag = InlinerFlag.NONE
    seed: int | None = None
    guide: Network | None = None
    uses_names: bool = False
    ignores_placement: bool = False
    program: ProgramFacts = ProgramFacts()
    unit: str = ""
    logged_passes: Sequence[str] = ()
    known: Collection[int] = ()
    repeats: bytes = b""
    search: SearchTask = dataclasses.field(default_factory=SearchTask)
    choices: Sequence[tuple[str, str]] = ()
    digest: str = ""

    def encode(self) -> bytes:
        """An array that is left out reads as empty, and a number as 0."""
        policy, search, safety = self.policy, self.search, self.policy.safety
        uses_names = bool(
            self.uses_names
            or self.mode in (Mode.LIST, Mode.SEARCH)
            or self.inliner & InlinerFlag.LOG_NAMES
            or policy.rules.named
            or (safety and safety.keep_fast)
        )
        frames = ((name_key(name), limit) for name, limit in search.max_frames.items())
        arrays = {
            "mode": numbers([self.mode]),
            "digest": words([self.digest]),
            "unit": words([self.unit]),
            "named": numbers([uses_names]),
            "effort": numbers([policy.effort]),
            "rules": _listed(policy.rules.named),
            "files": words(sorted({*self.program.files, *files_of(policy.rules.named)})),
            "presets": words(policy.presets),
            **{f"presets.{target}": _listed(own) for target, own in policy.presets.items()},
            "placement.ignored": numbers([self.ignores_placement]),
            "placement.vouched": words(self.program.vouched),
            **_network("inlining", policy.network),
            "inlining.flags": numbers(
                [self.inliner | InlinerFlag.SAMPLE * (self.seed is not None)]
            ),
            "inlining.ir2vec": words([policy.ir2vec.text if policy.ir2vec else ""]),
            "inlining.seed": numbers([(self.seed or 0) % 2**64]),
            **_network("functions", policy.functions or self.guide),
            "functions.guide": numbers([policy.functions is None]),
            **_network("rewrites", policy.rewrites),
            "passes.logged": words(self.logged_passes),
            "known": numbers(self.known),
            "repeats": self.repeats,
            "choices": words(itertools.chain(*self.choices)),
            "search.only": numbers(sorted(map(name_key, search.functions))),
            "search.kinds": words(search.kinds),
            "search.seed": numbers([search.seed]),
            "search.frames": numbers(itertools.chain(*frames)),
            "search.failed": search.failed,
            "search.slower": numbers([search.allow_slower]),
            "search.labelling": numbers([search.is_labelling]),
            "search.rewrites": numbers([search.labels_rewrites]),
        }
        if search.seconds is not None:
            arrays["search.milliseconds"] = numbers([1 + int(1000 * search.seconds)])
        if search.end < math.inf:
            arrays["search.end"] = numbers([int(1000 * search.end)])
        if safety:
            arrays["safety.max_frame_growth"] = numbers([safety.max_frame_growth])
            arrays["safety.keep_fast"] = words(safety.keep_fast)
            arrays["safety.all_functions"] = numbers([safety.all_functions])
        for name, answers in keyed_rules(policy.rules).items():
            keys = sorted(answers)
            arrays[f"inlining.{name}.keys"] = numbers(keys)
            arrays[f"inlining.{name}.actions"] = bytes(bool(answers[key]) for key in keys)
        return wire.encode(arrays)


def _listed(rules: Iterable[Rule]) -> bytes:
    return words(word for rule in rules for word in (rule.function, rule.kind, rule.choice))


def _network(kind: str, net: Network | None) -> dict[str, bytes]:
    if net is None:
        return {}
    parts = {
        "features": words(net.spec.features),
        "actions": words(net.spec.actions),
        "scaling": numbers([_SCALINGS.index(net.scaling.kind)]),
        "table": net.scaling.table.astype(np.float32).tobytes(),
        "layers": numbers([len(net.layers)]),
    }
    for index, layer in enumerate(net.layers):
        for name, array in zip(("kernel", "bias"), layer, strict=True):
            parts[f"{name}{index}"] = array.astype(np.float32).tobytes()
    return {f"{kind}.{name}": content for name, content in parts.items()}
