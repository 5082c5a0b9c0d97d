"""What a pass sequence is judged by."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from compiler_opt.core.errors import ConfigError, did_you_mean

BYTES, INSTRUCTIONS = OBJECTIVES = ("bytes", "instructions")


class Sizes(NamedTuple):
    """An object's `.text*` sections, llvm-size's first column, and llvm-size's total."""

    code: int
    text: int
    total: int


def check_objective(name: str) -> None:
    if name not in OBJECTIVES:
        raise ConfigError(
            f"There is no objective {name!r}.{did_you_mean(str(name), OBJECTIVES)} "
            f"Use {BYTES!r} or {INSTRUCTIONS!r}."
        )


def instruction_score(*, count: int, unoptimised: int, baseline: int) -> float:
    """Returns CompilerGym's score: the instructions removed, over those that -Oz removes."""
    if unoptimised > baseline:
        return (unoptimised - count) / (unoptimised - baseline)
    # The ratio means nothing where -Oz removes none. Matching -Oz is still 1.
    return 1 + (baseline - count) / max(baseline, 1)


@dataclasses.dataclass(frozen=True)
class Baseline:
    """What stock LLVM makes of a module.

    Attributes:
      cost: The code bytes from clang at the module's own level, or the instructions from
        `opt -Oz`, as in CompilerGym.
      sizes: Of clang's object. The instructions objective does without.
    """

    objective: str
    cost: int
    unoptimised_instructions: int
    sizes: Sizes | None = None

    def byte_cost(self, sizes: Sizes) -> int:
        """Returns the code bytes, or more than those of -Oz if the object as a whole has grown.

        Otherwise a search would trade code for larger tables and unwind entries.
        """
        assert self.sizes is not None
        growth = max(sizes.text - self.sizes.text, sizes.total - self.sizes.total)
        return max(sizes.code, self.sizes.code) + growth if growth > 0 else sizes.code

    def score(self, cost: int) -> float:
        """Returns 1 for a cost equal to that of -Oz, and more for a lower one."""
        if self.objective == BYTES:
            return 1 + (self.cost - cost) / max(self.cost, 1)
        return instruction_score(
            count=cost, unoptimised=self.unoptimised_instructions, baseline=self.cost
        )
