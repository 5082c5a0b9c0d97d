"""What each 128-bit operation means, as z3 terms."""

from __future__ import annotations

from collections.abc import Callable

import z3

from compiler_opt.problems.superopt.isa import Form
from compiler_opt.problems.superopt.semantics import (
    Arithmetic,
    Effect,
    Value,
    join,
    pieces,
    resize,
)


def _saturating(subtract: bool, signed: bool) -> Callable[[Value, Value], Value]:
    def apply(a: Value, b: Value) -> Value:
        bits = a.size()
        a, b = resize(a, bits + 2, signed), resize(b, bits + 2, signed)
        exact = b - a if subtract else b + a
        low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
        return resize(z3.If(exact < low, low, z3.If(exact > high, high, exact)), bits)

    return apply


def _all_ones_if(truth: z3.BoolRef, bits: int) -> Value:
    return z3.If(truth, z3.BitVecVal(-1, bits), z3.BitVecVal(0, bits))


_ELEMENTWISE: dict[str, Callable[[Value, Value], Value]] = {
    "VAnd": lambda a, b: a & b,
    "VAndn": lambda a, b: a & ~b,
    "VOr": lambda a, b: a | b,
    "VXor": lambda a, b: a ^ b,
    "VAdd": lambda a, b: b + a,
    "VSub": lambda a, b: b - a,
    "VAddSat": _saturating(subtract=False, signed=True),
    "VSubSat": _saturating(subtract=True, signed=True),
    "VAddUsat": _saturating(subtract=False, signed=False),
    "VSubUsat": _saturating(subtract=True, signed=False),
    "VAvg": lambda a, b: z3.Extract(a.size(), 1, z3.ZeroExt(1, a) + z3.ZeroExt(1, b) + 1),
    "VAbs": lambda a, b: z3.If(a < 0, -a, a),
    "VEqual": lambda a, b: _all_ones_if(a == b, a.size()),
    "VGreater": lambda a, b: _all_ones_if(b > a, a.size()),
    "VMin": lambda a, b: z3.If(a < b, a, b),
    "VMax": lambda a, b: z3.If(a > b, a, b),
    "VUmin": lambda a, b: z3.If(z3.ULT(a, b), a, b),
    "VUmax": lambda a, b: z3.If(z3.UGT(a, b), a, b),
}
_SHIFTS: dict[str, Callable[[Value, Value], Value]] = {
    "VShl": lambda value, count: value << count,
    "VShr": z3.LShR,
    "VSar": lambda value, count: value >> count,
}


def vector_effect(form: Form, inputs: list[Value], arithmetic: Arithmetic) -> Effect:
    """The result is 128 bits wide; a narrower destination takes the lowest."""
    whole = [resize(value, 128) for value in inputs]
    if form.operation == "VTest":
        a, b = whole
        false = z3.BoolVal(False)
        return Effect([a], {"zf": a & b == 0, "cf": a & ~b == 0, "pf": false, "sf": false})
    return Effect([resize(join(_elements(form, inputs[0], whole, arithmetic)), 128)])


def _elements(form: Form, first: Value, whole: list[Value], arithmetic: Arithmetic) -> list[Value]:
    name, bits = form.operation, form.bits
    count = 128 // bits
    a, b, c = (pieces(value, bits) for value in [*whole, whole[0], whole[0]][:3])
    if name in _ELEMENTWISE:
        return list(map(_ELEMENTWISE[name], a, b))
    match name:
        case "VMov":
            return a
        case "VMul":
            return list(map(arithmetic.multiply, a, b))
        case "VMulHalves":
            return [
                arithmetic.multiply(x & 0xFFFFFFFF, y & 0xFFFFFFFF)
                for x, y in zip(a, b, strict=True)
            ]
        case "VShl" | "VShr" | "VSar":
            asked = resize(whole[0], 64)
            amount = z3.If(z3.ULT(asked, bits), resize(asked, bits), bits)
            return [_SHIFTS[name](element, amount) for element in b]
        case "VLookup":
            return [
                z3.If(index < 0, 0, resize(z3.LShR(whole[1], resize(index & 15, 128) * 8), 8))
                for index in a
            ]
        case "VUnpack":
            return [source[form.variant + n] for n in range(count // 2) for source in (b, a)]
        case "VBroadcast":
            return a[:1] * count
        case "VZext" | "VSext":
            return [resize(x, bits, name == "VSext") for x in pieces(first, first.size() // count)]
        case "VSigns":
            return [z3.Extract(bits - 1, bits - 1, element) for element in a]
    return _by_immediate(form, first.as_long(), b, c)


def _by_immediate(form: Form, control: int, b: list[Value], c: list[Value]) -> list[Value]:
    zeros = [z3.BitVecVal(0, form.bits)] * 16
    picks = [control >> 2 * n & 3 for n in range(4)]
    start, chosen = form.variant, control % len(b)
    match form.operation:
        case "VShlBytes":
            return (zeros[:control] + b)[:16]
        case "VShrBytes":
            return (b[control:] + zeros)[:16]
        case "VAlign":
            return ((b + c)[control:] + zeros)[:16]
        case "VShuffle":
            return b[:start] + [b[start + pick] for pick in picks] + b[start + 4 :]
        case "VShuffleTwo":
            return [c[picks[0]], c[picks[1]], b[picks[2]], b[picks[3]]]
        case "VBlend":
            return [b[n] if control >> n & 1 else c[n] for n in range(len(b))]
        case "VExtract":
            return [b[chosen]]
    assert form.operation == "VInsert", form
    return [*c[:chosen], b[0], *c[chosen + 1 :]]
