"""What is to be optimised: a program, the registers that matter, and the CPU."""

from __future__ import annotations

import dataclasses
import functools
import re

from compiler_opt.core.errors import ConfigError
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt import isa
from compiler_opt.problems.superopt.layout import Layout
from compiler_opt.problems.superopt.program import Immediate, Program
from compiler_opt.problems.superopt.registers import CALLEE_SAVED, Part

TRIPLE = "--target=x86_64-linux-gnu"
DEFAULT_CPU = "x86-64"


@dataclasses.dataclass(frozen=True)
class Target:
    """A rewrite must end as `program` does in `live_out` and in `preserved`.

    That holds whatever is in the registers outside `def_in`, and wherever `program` does not fault.

    Attributes:
      preserved: Locations that callers rely on, though they carry no result.
      features: What proposed instructions may need.
      non_goals: Programs for which the `nongoal` term is 1.
    """

    name: str
    program: Program
    def_in: tuple[Part, ...]
    live_out: tuple[Part, ...]
    features: frozenset[str] = frozenset()
    preserved: frozenset[int] = frozenset(CALLEE_SAVED)
    non_goals: tuple[Program, ...] = ()

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout([self.program, *self.non_goals])

    @functools.cached_property
    def outputs(self) -> dict[int, int]:
        """The bits that must match, by location in rising order."""
        masks = dict.fromkeys(self.preserved, 2**64 - 1)
        for part in self.live_out:
            for location in part.locations:
                masks[location] = masks.get(location, 0) | part.mask
        return dict(sorted(masks.items()))

    @functools.cached_property
    def constants(self) -> list[int]:
        """The program's immediates and displacements."""
        operands = [operand for instruction in self.program for operand in instruction.operands]
        values = [
            o.value if isinstance(o, Immediate) else getattr(o, "displacement", 0) for o in operands
        ]
        return sorted(set(values) - {0})


@functools.cache
def cpu_features(toolchain: Toolchain, cpu: str) -> frozenset[str]:
    """Returns the features in the instruction table that clang's `-march=cpu` turns on."""
    command = [toolchain.clang, TRIPLE, f"-march={cpu}", "-dM", "-E", "-x", "c", "-"]
    result = process.run(command, check=False)
    if result.status or not cpu:
        raise ConfigError(
            f"clang does not know the x86-64 CPU {cpu!r}. Pass a -march name as --cpu, such as "
            "x86-64, x86-64-v2, x86-64-v3, skylake, znver3 or native."
        )
    known = {form.feature for form in isa.forms()}
    return frozenset(
        name for name in re.findall(r"#define __(\w+)__ ", result.text) if name in known
    )
