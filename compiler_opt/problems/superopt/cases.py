"""Draws test cases: whole machine states, as uint64 arrays of [case, location]."""

from __future__ import annotations

import numpy as np

from compiler_opt.problems.superopt.isa import Kind
from compiler_opt.problems.superopt.target import Target

_ONE = np.uint64(1)


def random_words(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(0, 2**64, shape, np.uint64)


def awkward_values(
    rng: np.random.Generator, count: int, bits: int, constants: list[int] | None = None
) -> np.ndarray:
    """Returns values of `bits` bits of the kinds at which code tends to change behaviour."""
    mask = np.uint64(2**bits - 1)
    a, b, c = random_words(rng, 3, count) & mask
    shift = rng.integers(0, bits, count, np.uint64)
    nudge = rng.integers(-1, 2, count).astype(np.uint64)
    edges = [0, 0, 2 ** (bits - 1), *(value % 2**64 for value in constants or [])]
    styles = [
        a,
        a >> shift,
        a << shift,
        ~(a >> shift),
        a & b & c,
        a | b | c,
        (_ONE << shift) + nudge,
        rng.integers(-4, bits + 4, count).astype(np.uint64),
        rng.choice(np.array(edges, np.uint64), count) + nudge,
        rng.choice(np.array(edges[:3], np.uint64), count) + nudge,
    ]
    return np.choose(rng.integers(0, len(styles), count), styles) & mask


def draw_cases(target: Target, rng: np.random.Generator, count: int) -> np.ndarray:
    """Inputs are often awkward, or equal to one another. Every other bit is noise."""
    layout = target.layout
    cases = random_words(rng, count, len(layout.bits))
    # Each input as a location, its lowest bit and its width. Vectors count as 32-bit elements.
    fields = [(location, 0, layout.bits[location]) for location in layout.stack_arguments()]
    for part in target.def_in:
        if part.kind == Kind.XMM:
            fields += [(location, low, 32) for location in part.locations for low in (0, 32)]
        elif part.kind:
            fields.append((part.number, 8 * (part.kind == Kind.HIGH_BYTE), part.bits))
    plain = rng.random(count) < 0.3
    earlier: list[np.ndarray] = []
    for location, low, bits in fields:
        values = awkward_values(rng, count, bits, target.constants)
        if bits == 64:
            # An input of unknown type is often an int.
            values = np.where(rng.random(count) < 0.3, _with_int(rng, values, target), values)
        if earlier:
            other = np.stack(earlier)[rng.integers(0, len(earlier), count), np.arange(count)]
            other += rng.choice([0, 0, 0, 1, -1], count).astype(np.uint64)
            values = np.where(rng.random(count) < 0.25, other, values)
        earlier.append(values)
        mask = np.uint64((2**bits - 1) << low)
        mixed = cases[:, location] & ~mask | values << np.uint64(low) & mask
        cases[:, location] = np.where(plain, cases[:, location], mixed)
    return cases & np.array([2**bits - 1 for bits in layout.bits], np.uint64)


def _with_int(rng: np.random.Generator, values: np.ndarray, target: Target) -> np.ndarray:
    return values << np.uint64(32) | awkward_values(rng, len(values), 32, target.constants)
