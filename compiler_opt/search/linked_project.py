"""Programs as a learner sees them: their units and presets, and a judge that links them.

One run can mix targets and kinds of build. Each project is first linked once, which `--time_budget`
does not cut short. Under LTO, labels are then measured inside lld; LTO with another linker is
refused. With no LTO they are measured in each file, and a function that the link drops counts for
nothing. A run that began with no link cannot go on with one: pass it as `--policy_path`, with
another `--root_dir`.

A preset's `-mllvm` options reach a whole module. So they are left off one whose functions are all
kept fast, or in which one of those has a branch or is built with `-Oz`.

Only the counterfactual learner, on the extended features, takes labels from links. Other runs use
the links to validate.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from compiler_opt.compiler import elf
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.executor import Failure
from compiler_opt.core.problem import Score
from compiler_opt.core.savings import mean_percent_saved, percent_saved
from compiler_opt.core.spec import Spec
from compiler_opt.policy.policy import Policy
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.unit import TrainingUnit

_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True, eq=False)
class LinkedProjects:
    """What training on real links needs.

    Attributes:
      plain: LLVM's own inlining, with the presets and the limits that the result will have.
      functions, rewrites: The specs of new networks.
    """

    units: Sequence[TrainingUnit]
    plain: Policy
    functions: Spec
    rewrites: Spec


def side_by_side(
    work: Callable[[Program], _Result], programs: Sequence[Program], count: int
) -> list[_Result]:
    """A link keeps one worker busy, so `count` programs go at once."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, programs))


def link_once(program: Program, policy: Policy | None, deadline: Deadline) -> LinkResult:
    (linked,) = program.link([policy], deadline)
    if isinstance(linked, Failure):
        raise linked.error
    return linked


def units_of(program: Program, linked: LinkResult) -> list[TrainingUnit]:
    """Returns those of which the link keeps anything."""
    objects = linked.build.objects.values()
    wanted = set().union(*(elf.ElfFile(content).undefined_symbols() for content in objects))
    by_unit: list[dict] = [{} for _ in linked.units]
    for name, function in linked.functions.items():
        # Whatever one unit does, a function that another names has to stay.
        is_needed = function.is_exported or name in wanted
        by_unit[function.unit][name] = function._replace(is_exported=is_needed, chosen={})
    bitcode = sum(module.bitcode.stat().st_size for module in program.corpus.modules)
    weights = sum(unit.weight for unit in linked.units)
    return [
        TrainingUnit(
            *(program.corpus.name, linked.target, unit, functions, program.collects_garbage),
            # The compiles before a link have done about half of the work.
            bitcode_bytes=bitcode * unit.weight // weights // (2 if program.steers_link else 1),
        )
        for unit, functions in zip(linked.units, by_unit, strict=True)
        if any(function.size for function in functions.values())
    ]


class StoredSizeJudge:
    """Links each program as `tune` does, and takes the geometric mean over them."""

    def __init__(self, programs: Sequence[Program], is_held_out: bool, num_workers: int) -> None:
        self._programs = programs
        self._is_held_out = is_held_out
        self._num_workers = num_workers
        self._baselines: Mapping[str, int] = {}

    @property
    def description(self) -> str:
        count, links = len(self._programs), "link" if len(self._programs) == 1 else "links"
        kind = f"held-out {links}" if self._is_held_out else f"{links} that it also trained on"
        return f"stored bytes of {count} {kind}"

    def prepare(self, deadline: Deadline) -> None:
        self._baselines = self._costs(None, deadline)

    def score(self, policy: Policy, deadline: Deadline) -> Score:
        savings = {
            name: percent_saved(cost=cost, baseline=self._baselines[name])
            for name, cost in self._costs(policy, deadline).items()
        }
        return Score(mean_percent_saved(savings.values()), {"projects": savings})

    def _costs(self, policy: Policy | None, deadline: Deadline) -> dict[str, int]:
        def cost(program: Program) -> tuple[str, int]:
            return program.corpus.name, link_once(program, policy, deadline).cost

        return dict(side_by_side(cost, self._programs, self._num_workers))
