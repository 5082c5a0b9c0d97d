"""Says what a chain may propose: which transforms, instructions, registers and constants."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Iterable

import numpy as np

from compiler_opt.core.errors import ConfigError, did_you_mean
from compiler_opt.problems.superopt import isa
from compiler_opt.problems.superopt.isa import Kind
from compiler_opt.problems.superopt.program import MAX_LENGTH, Program, Register
from compiler_opt.problems.superopt.registers import FIRST_XMM
from compiler_opt.problems.superopt.target import Target

TRANSFORMS = (
    "add_nops",
    "delete",
    "instruction",
    "opcode",
    "operand",
    "rotate",
    "local_swap",
    "global_swap",
    "weighted",
)
TRANSFORM_SETS = {
    "all": TRANSFORMS,
    "rewrite": ("delete", "instruction", "opcode", "operand"),
    "reorder": ("rotate", "local_swap", "global_swap"),
}
_WEIGHTED = {"add_nops": 2, "delete": 2, "instruction": 10, "opcode": 4, "operand": 6}

# How often an instruction is drawn, against 1 for those that are not named.
_FAMILY_WEIGHTS = {
    "lea*": 20,
    **dict.fromkeys(["mov*", "add*", "sub*", "and*", "or*", "xor*", "shr*", "cmov?*"], 10),
    **dict.fromkeys(["neg*", "not*", "inc*", "dec*", "shl*", "sar*", "cmp*", "set?"], 5),
    **dict.fromkeys(["andn*", "blsi*", "blsr*", "blsmsk*", "popcnt*", "lzcnt*", "tzcnt*"], 4),
    **dict.fromkeys(["test*", "sbb*", "adc*", "imul*", "mulx*", "shlx*", "shrx*", "bzhi*"], 3),
    **dict.fromkeys(["movzb*", "mul*", "sarx*", "rorx*", "bswap*"], 2),
}
_SCRATCH_ORDER = (0, 2, 1, 6, 7, 8, 9, 10, 11)
_POOL_SIZE = 2048


@dataclasses.dataclass(frozen=True, eq=False)
class Pools:
    """In each array, an entry is drawn as often as it appears.

    Attributes:
      mixture: The transforms that `weighted` stands for.
      registers: A bit for each register, then for each xmm register.
    """

    forms: np.ndarray
    constants: np.ndarray
    mixture: np.ndarray
    registers: int
    max_length: int


def parse_transforms(choice: str | Iterable[str]) -> tuple[str, ...]:
    """Reads the name of a set of transforms, or a list of them."""
    words = choice.replace(",", " ").split() if isinstance(choice, str) else list(choice)
    known = [*TRANSFORM_SETS, *TRANSFORMS]
    for word in words or [""]:
        if word not in known:
            raise ConfigError(
                f"{word!r} is not a transform or a set of them.{did_you_mean(str(word), known)} "
                f"Choose action_function from: {', '.join(known)}."
            )
    chosen = {name for word in words for name in TRANSFORM_SETS.get(word, (word,))}
    return tuple(name for name in TRANSFORMS if name in chosen)


def transform_bits(names: Iterable[str]) -> int:
    return sum(1 << TRANSFORMS.index(name) for name in set(names))


class PoolMaker:
    """Draws pools for one target, each with a bias of its own, so that restarts differ."""

    def __init__(self, target: Target, transforms: Collection[str] = TRANSFORMS) -> None:
        self._target = target
        parts = (*target.def_in, *target.live_out)
        self._vectors = any(i.form.is_vector for i in target.program) or any(
            part.kind == Kind.XMM for part in target.live_out
        )
        families = list(dict.fromkeys(form.family for form in isa.forms()))
        self._family_of = np.array([families.index(form.family) for form in isa.forms()])
        self._weights = self._form_weights()
        self._interface = {(p.kind == Kind.XMM, p.number) for p in parts if p.kind}
        near = [
            f(c) for c in target.constants for f in (lambda c: -c, lambda c: ~c, lambda c: c + 1)
        ]
        usual = [0, 1, -1] * 4 + [31] * 2 + [2, -2, 3, 4, 7, 8, 15, 16, 32, 63, 64, 255]
        constants = [value % 2**64 for value in usual + target.constants * 3 + near]
        self._constants = np.array(constants, np.uint64)
        basic = [name for name in TRANSFORMS[:-1] if name in transforms] or TRANSFORMS[:-1]
        mixture = [TRANSFORMS.index(name) for name in basic for _ in range(_WEIGHTED.get(name, 1))]
        self._mixture = np.array(mixture, np.uint8)

    def draw(
        self, start: Program, rng: np.random.Generator, *, slack: int, scratch: int, bias: float
    ) -> Pools:
        """Returns pools for a chain that begins at `start`.

        Args:
          slack: How many instructions it may grow by.
          scratch: How many more registers it may use.
          bias: The standard deviation of the logarithm of each instruction's extra weight.
        """
        weights = self._weights * rng.lognormal(0, bias, len(self._weights))[self._family_of]
        forms = rng.choice(len(weights), _POOL_SIZE, p=weights / weights.sum()).astype(np.uint16)
        used = self._interface | {
            (operand.kind == Kind.XMM, operand.number)
            for instruction in start
            for operand in instruction.operands
            if isinstance(operand, Register)
        }
        used |= set(self._spare(used, False, _SCRATCH_ORDER)[:scratch])
        if self._vectors:
            used |= set(self._spare(used, True, range(16))[: scratch + 1])
        registers = sum(1 << (16 * vector + number) for vector, number in used)
        length = min(len(start) + slack, MAX_LENGTH)
        return Pools(forms, self._constants, self._mixture, registers, length)

    def _spare(
        self, used: set[tuple[bool, int]], vector: bool, order: Iterable[int]
    ) -> list[tuple[bool, int]]:
        return [
            (vector, number)
            for number in order
            if (vector, number) not in used
            and (FIRST_XMM + 2 * number if vector else number) not in self._target.preserved
        ]

    def _form_weights(self) -> np.ndarray:
        target = self._target
        present = {instruction.form for instruction in target.program}
        families = {form.family for form in present}
        # Moves say little: at -O0 they are the frame and its slots.
        widths = collections.Counter(
            i.form.bits for i in target.program if not i.form.is_vector and i.form.family != "mov*"
        )
        parts = [p.bits for p in (*target.def_in, *target.live_out) if p.kind == Kind.REGISTER]
        main = max(widths or parts or [32], key=lambda bits: (widths[bits], bits))
        width_weights = {8: 0.04, 16: 0.02, 32: 0.5, 64: 0.25} | dict.fromkeys(widths, 0.4)
        width_weights[main] = 1
        shares = np.zeros(len(isa.forms()))
        for index, form in enumerate(isa.forms()):
            allowed = form.feature is None or form.feature in target.features
            usable = not form.is_control and form.operation != "Nop"
            if allowed and usable and (self._vectors or not form.is_vector):
                shares[index] = 1 if form.is_vector else width_weights[form.bits]
        totals = np.bincount(self._family_of, shares)[self._family_of]
        family_weights = [
            _FAMILY_WEIGHTS.get(form.family, 1)
            + (15 if form.is_vector else 5) * (form.family in families)
            for form in isa.forms()
        ]
        return shares / np.maximum(totals, 1e-9) * family_weights
