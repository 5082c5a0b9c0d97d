"""Writes random C kernels to train on, so that the benchmark's own stay unseen."""

from __future__ import annotations

import numpy as np

_STEPS = (
    *["{a} & {b}", "{a} | {b}", "{a} ^ {b}", "{a} + {b}", "{a} - {b}"] * 2,
    *["{a} >> {shift}", "{a} << {shift}", "{a} + {small}", "{a} - {small}", "~{a}", "-{a}"],
    *["{a} & {mask}", "{a} | {mask}", "{a} & ~{b}", "{a} * {small}", "{a} * {b}"],
    *["(int){a} >> {shift}", "{a} >> ({b} & 31)", "{a} << {shift} | {a} >> (32 - {shift})"],
    *["{a} < {b}", "{a} == {b}", "(int){a} >= (int){b}", "{a} != 0", "{a} > {b} ? {a} : {b}"],
    *["(unsigned char){a}", "(short){a}"],
)
_MASKS = (0xFF, 0xFFFF, 0xF0F0F0F0, 0x55555555, 0x80000000, 0x7FFFFFFF, 1, 7)


def practice_kernels(count: int, seed: int) -> str:
    """Returns a C file of `count` loop-free functions, in which every step feeds the result."""
    rng = np.random.default_rng(seed)
    return "\n".join(_kernel(f"practice{number}", rng) for number in range(count))


def _kernel(name: str, rng: np.random.Generator) -> str:
    values = ["x", "y", "z"][: rng.integers(1, 4)]
    lines = [f"unsigned {name}({', '.join(f'unsigned {value}' for value in values)}) {{"]
    for number in range(rng.integers(2, 9)):
        expression = rng.choice(_STEPS).format(
            a=values[-1],
            b=rng.choice(values[:-1] or [f"({values[0]} >> 3)"]),
            shift=rng.integers(1, 32),
            small=rng.choice([1, 1, 2, 3, 5, 8]),
            mask=f"{rng.choice(_MASKS):#x}u",
        )
        values.append(f"t{number}")
        lines.append(f"  unsigned {values[-1]} = {expression};")
    return "\n".join([*lines, f"  return {values[-1]};", "}\n"])
