"""What a policy may know of an instruction: its form and its kinds of operand, and no names."""

from __future__ import annotations

import contextlib
import functools
from typing import NamedTuple

import numpy as np

from compiler_opt.problems.superopt import isa, parse
from compiler_opt.problems.superopt.blocks import RETURNS
from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.isa import Form, Kind
from compiler_opt.problems.superopt.program import Address, Slot
from compiler_opt.problems.superopt.proposals import TRANSFORMS
from compiler_opt.problems.superopt.source import Source

_LETTERS = {
    Kind.REGISTER: "r",
    Kind.HIGH_BYTE: "r",
    Kind.XMM: "x",
    Kind.IMMEDIATE: "i",
    Kind.SLOT: "m",
    Kind.ADDRESS: "a",
    Kind.LABEL: "l",
}


class Words(NamedTuple):
    """`form` is None for an instruction outside the table. `shape` is such as "i r"."""

    form: Form | None
    shape: str

    @property
    def family(self) -> str:
        return self.form.family if self.form else "unknown"

    @property
    def is_nop(self) -> bool:
        return self.family == "nop"

    @property
    def texts(self) -> tuple[str, ...]:
        if self.is_nop or not self.form:
            return (self.family,)
        return self.family, f"{self.family} {self.shape}", f"{self.form.bits} bits {self.shape}"


@functools.cache
def _words(form_index: int, kinds: tuple[int, ...]) -> Words:
    form = isa.forms()[form_index]
    named = [kind for kind, p in zip(kinds, form.parameters, strict=False) if not p.implied]
    return Words(form, " ".join(_LETTERS[Kind(kind)] for kind in named))


@functools.cache
def _nop() -> Words:
    return Words(isa.form_named("nop"), "")


def words_of_chain(engine: Engine) -> list[Words]:
    """Dead instructions cost nothing and do nothing, so they count as nops, at the end."""
    code = engine.current_code()
    kinds = map(tuple, code["operands"][:, :, 0].tolist())
    live = map(_words, code["form"].tolist(), kinds)
    real = [words for words in live if words.family != ".label"]
    return real + [_nop()] * (engine.progress.length - len(code))


def words_of_text(text: str) -> list[Words]:
    """Reads any AT&T code, since another search may know more instructions than ours does."""
    code = [_words_of_line(s.text) for s in Source(text, "").statements if s.is_instruction]
    real = [words for words in code if not words.is_nop]
    nops = [_nop()] * (len(code) - len(real))
    return (real[:-1] if real and real[-1].family == "ret" else real) + nops


@functools.lru_cache(maxsize=1 << 14)
def _words_of_line(text: str) -> Words:
    mnemonic, written = parse.split(text)
    if mnemonic.startswith("nop"):
        return _nop()
    form = parse.first_form("ret" if mnemonic in RETURNS else mnemonic)
    if form and form.is_control:
        return Words(form, "l" * len(form.parameters))
    with contextlib.suppress(parse.BadInstruction):
        operands = [
            Slot(0) if isinstance(operand, Address) and "lea" not in mnemonic else operand
            for operand in map(parse.parse_operand, written)
        ]
        instruction = parse.match_form(mnemonic, operands)
        return _words(isa.index_of(instruction.form), tuple(o.kind for o in instruction.operands))
    return Words(form, " ".join({"%": "r", "$": "i"}.get(word[:1], "m") for word in written))


def without_nops(text: str) -> str:
    lines = [s.text for s in Source(text, "").statements if s.label or s.is_instruction]
    return "\n".join(line for line in lines if not line.lower().startswith("nop"))


def mask_of_chain(engine: Engine) -> np.ndarray:
    return engine.progress.possible >> np.arange(len(TRANSFORMS)) & 1 != 0


def mask_of_words(code: list[Words]) -> np.ndarray:
    """Returns the transforms that could change code of which nothing more is known."""
    movable = [words for words in code if not (words.form and words.form.is_control)]
    needs = {
        **dict.fromkeys(["delete", "instruction"], len(movable) > 0),
        **dict.fromkeys(["opcode", "operand"], any(words.shape for words in movable)),
        **dict.fromkeys(["rotate", "local_swap", "global_swap"], len(movable) > 1),
    }
    return np.array([needs.get(name, True) for name in TRANSFORMS])
