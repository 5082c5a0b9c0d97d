"""What each general-purpose operation means, as z3 terms.

Inputs and results are in AT&T order: `sub a, b` is b - a.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import TypeAlias

import z3

from compiler_opt.problems.superopt.isa import Form

Value: TypeAlias = z3.BitVecRef
Truth: TypeAlias = z3.BoolRef


@dataclasses.dataclass
class Effect:
    """An operation's results.

    Attributes:
      flags: Those that are not the usual function of the first result; cf and of are else false.
      flags_change: When the flags change at all.
      writes: When the results are stored at all.
    """

    results: list[Value]
    flags: dict[str, Truth] = dataclasses.field(default_factory=dict)
    flags_change: Truth | None = None
    writes: Truth | None = None
    fault: Truth | None = None


class Arithmetic:
    """Products and quotients of two unknowns, which are what makes a proof hard.

    With `opaque` they are unknown functions. What is proved of those holds for the real ones.
    """

    def __init__(self, opaque: bool) -> None:
        self.opaque = opaque
        self.facts: list[Truth] = []
        self.hid_something = False

    def apply(self, name: str, real: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
        if not self.opaque or (name == "mul" and (is_constant(a) or is_constant(b))):
            return real(a, b)
        self.hid_something = True
        function = z3.Function(f"{name}{a.size()}", a.sort(), a.sort(), a.sort())
        if name == "mul":
            self.facts.append(function(a, b) == function(b, a))
        return function(a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return self.apply("mul", lambda x, y: x * y, a, b)


def is_constant(value: Value) -> bool:
    return z3.is_bv_value(z3.simplify(value))


def resize(value: Value, bits: int, signed: bool = False) -> Value:
    if bits <= value.size():
        return value if bits == value.size() else z3.Extract(bits - 1, 0, value)
    return (z3.SignExt if signed else z3.ZeroExt)(bits - value.size(), value)


def bit(value: Value, index: int) -> Truth:
    """A negative `index` counts from the top."""
    index %= value.size()
    return z3.Extract(index, index, value) == 1


def number(truth: Truth, bits: int) -> Value:
    return z3.If(truth, z3.BitVecVal(1, bits), z3.BitVecVal(0, bits))


def pieces(value: Value, bits: int) -> list[Value]:
    """Cuts `value` up, lowest piece first."""
    return [z3.Extract(low + bits - 1, low, value) for low in range(0, value.size(), bits)]


def join(parts: list[Value]) -> Value:
    return z3.Concat(*reversed(parts)) if len(parts) > 1 else parts[0]


def population(value: Value) -> Value:
    # A tree of narrow adders has the shape of the usual bit tricks, which helps the solver.
    counts = pieces(value, 1)
    while len(counts) > 1:
        pairs = zip(counts[::2], counts[1::2], strict=True)
        counts = [z3.ZeroExt(1, low) + z3.ZeroExt(1, high) for low, high in pairs]
    return resize(counts[0], value.size())


def condition(code: int, flags: Mapping[str, Truth]) -> Truth:
    less = z3.Xor(flags["sf"], flags["of"])
    below_or_equal, less_or_equal = z3.Or(flags["cf"], flags["zf"]), z3.Or(flags["zf"], less)
    table = [flags["of"], flags["cf"], flags["zf"], below_or_equal, flags["sf"], flags["pf"]]
    holds = [*table, less, less_or_equal][code // 2]
    return z3.Not(holds) if code % 2 else holds


def usual_flag(name: str, result: Value) -> Truth:
    if name == "pf":
        return z3.Not(bit(population(resize(result, 8)), 0))
    return {"zf": result == 0, "sf": bit(result, -1)}.get(name, z3.BoolVal(False))


def scalar_effect(
    form: Form, inputs: list[Value], flags: Mapping[str, Truth], arithmetic: Arithmetic
) -> Effect:
    bits, name = form.bits, form.operation
    zero, one = z3.BitVecVal(0, bits), z3.BitVecVal(1, bits)
    a, b, c = [*inputs, zero, zero, zero][:3]
    match name:
        case "Add" | "Adc":
            return _add(b, a, flags["cf"] if name == "Adc" else None)
        case "Sub" | "Sbb":
            return _subtract(b, a, flags["cf"] if name == "Sbb" else None)
        case "Inc":
            return _add(a, one)
        case "Dec":
            return _subtract(a, one)
        case "Neg":
            return _subtract(zero, a)
        case "Shl" | "Shr" | "Sar" | "Rol" | "Ror" | "Shld" | "Shrd":
            return _shift(name, resize(resize(a, 8) & (63 if bits == 64 else 31), bits), b, c)
        case "Mul" | "Imul":
            return _multiply(a, b, name == "Imul", arithmetic)
        case "Div" | "Idiv":
            return _divide(z3.Concat(c, b), a, name == "Idiv", arithmetic)
        case "Xchg":
            return Effect([b, a])
        case "Cmov":
            return Effect([z3.If(condition(form.variant, flags), a, b)])
        case "Set":
            return Effect([number(condition(form.variant, flags), 8)])
        case "Bt" | "Bts" | "Btr" | "Btc":
            chosen = one << (a & (bits - 1))
            result = {"Bts": b | chosen, "Btr": b & ~chosen}.get(name, b ^ chosen)
            return Effect([result], {"cf": b & chosen != 0})
        case "Bsf" | "Bsr":
            found = _zeros(a, False) if name == "Bsf" else bits - 1 - _zeros(a, True)
            return Effect([found], {"zf": a == 0}, writes=a != 0)
        case "Lzcnt" | "Tzcnt":
            return Effect([_zeros(a, name == "Lzcnt")], {"cf": a == 0})
        case "Popcnt":
            return Effect([population(a)], {"pf": z3.BoolVal(False)})
        case "Blsi":
            return Effect([a & -a], {"cf": a != 0})
        case "Blsr" | "Blsmsk":
            return Effect([a & (a - 1) if name == "Blsr" else a ^ (a - 1)], {"cf": a == 0})
        case "Bzhi":
            return Effect([b & ((one << (a & 255)) - 1)], {"cf": z3.UGE(a & 255, bits)})
    return Effect([_PLAIN[name](a, b, bits)])


def _add(x: Value, y: Value, carry: Truth | None = None) -> Effect:
    result = x + y if carry is None else x + y + number(carry, x.size())
    wrapped = z3.ULT(result, x)
    carried = wrapped if carry is None else z3.Or(wrapped, z3.And(carry, result == x))
    return Effect([result], {"cf": carried, "of": bit((x ^ result) & (y ^ result), -1)})


def _subtract(x: Value, y: Value, borrow: Truth | None = None) -> Effect:
    result = x - y if borrow is None else x - y - number(borrow, x.size())
    borrowed = z3.ULT(x, y) if borrow is None else z3.If(borrow, z3.ULE(x, y), z3.ULT(x, y))
    return Effect([result], {"cf": borrowed, "of": bit((x ^ y) & (x ^ result), -1)})


def _shift(name: str, count: Value, value: Value, destination: Value) -> Effect:
    bits = value.size()
    filler, value = value, destination if name in ("Shld", "Shrd") else value
    if name in ("Rol", "Ror"):
        left = (count if name == "Rol" else -count) & (bits - 1)
        result = value << left | z3.LShR(value, bits - left)
        carry = bit(result, 0 if name == "Rol" else -1)
    elif name == "Sar":
        result, carry = value >> count, bit(value >> (count - 1), 0)
    elif name in ("Shl", "Shld"):
        result, carry = value << count, bit(value << (count - 1), -1)
        result = result | z3.LShR(filler, bits - count) if name == "Shld" else result
    else:
        result, carry = z3.LShR(value, count), bit(z3.LShR(value, count - 1), 0)
        result = result | filler << (bits - count) if name == "Shrd" else result
    if name in ("Shl", "Shr") and bits < 32:
        carry = z3.If(z3.ULT(count, bits), carry, z3.FreshBool())
    overflow = z3.If(count == 1, bit(result ^ value, -1), z3.FreshBool())
    return Effect([result], {"cf": carry, "of": overflow}, flags_change=count != 0)


def _multiply(a: Value, b: Value, signed: bool, arithmetic: Arithmetic) -> Effect:
    bits = a.size()
    wide = arithmetic.multiply(resize(a, 2 * bits, signed), resize(b, 2 * bits, signed))
    low, high = arithmetic.multiply(a, b), pieces(wide, bits)[1]
    overflowed = high != (low >> (bits - 1) if signed else 0)
    return Effect([low, high], {"cf": overflowed, "of": overflowed})


def _divide(dividend: Value, divisor: Value, signed: bool, arithmetic: Arithmetic) -> Effect:
    bits = divisor.size()
    divisor = resize(divisor, 2 * bits, signed)
    if signed:
        quotient = arithmetic.apply("sdiv", lambda x, y: x / y, dividend, divisor)
        remainder = arithmetic.apply("srem", z3.SRem, dividend, divisor)
        size, unit = (z3.If(value < 0, -value, value) for value in (dividend, divisor))
        # A negative quotient may be one larger.
        limit = (unit << (bits - 1)) + z3.If(z3.Xor(dividend < 0, divisor < 0), unit, 0)
        fault = z3.UGE(size, limit)
    else:
        quotient = arithmetic.apply("udiv", z3.UDiv, dividend, divisor)
        remainder = arithmetic.apply("urem", z3.URem, dividend, divisor)
        fault = z3.UGE(z3.LShR(dividend, bits), divisor)
    return Effect([resize(quotient, bits), resize(remainder, bits)], fault=fault)


def _zeros(value: Value, leading: bool) -> Value:
    bits = value.size()
    count = z3.BitVecVal(bits, 8)
    for distance in reversed(range(bits)):
        count = z3.If(bit(value, -1 - distance if leading else distance), distance, count)
    return resize(count, bits)


def _deposit(mask: Value, value: Value, bits: int) -> Value:
    taken = []
    for index in range(bits):
        taken.append(z3.Extract(index, index, mask) & z3.Extract(0, 0, value))
        value = z3.If(bit(mask, index), z3.LShR(value, 1), value)
    return join(taken)


def _extract(mask: Value, value: Value, bits: int) -> Value:
    result = z3.BitVecVal(0, bits)
    for index in reversed(range(bits)):
        grown = z3.Concat(resize(result, bits - 1), z3.Extract(index, index, value))
        result = z3.If(bit(mask, index), grown, result)
    return result


def _bit_field(control: Value, value: Value, bits: int) -> Value:
    return z3.LShR(value, control & 255) & ((1 << (z3.LShR(control, 8) & 255)) - 1)


_PLAIN: dict[str, Callable[[Value, Value, int], Value]] = {
    "Mov": lambda a, b, bits: resize(a, bits),
    "Sext": lambda a, b, bits: resize(a, bits, signed=True),
    "SignFill": lambda a, b, bits: a >> (bits - 1),
    "Bswap": lambda a, b, bits: join(pieces(a, 8)[::-1]),
    "And": lambda a, b, bits: a & b,
    "Or": lambda a, b, bits: a | b,
    "Xor": lambda a, b, bits: a ^ b,
    "Not": lambda a, b, bits: ~a,
    "Andn": lambda a, b, bits: a & ~b,
    "Bextr": _bit_field,
    "Pdep": _deposit,
    "Pext": _extract,
}
