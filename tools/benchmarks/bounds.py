"""Says where a linked program's bytes could still go, and where gcc's build is smaller.

    python tools/benchmarks/bounds.py BINARY [--gcc BINARY]

Each bound is read from the disassembly, and counts nothing that the change would cost elsewhere.
The binaries need their symbols.
"""

from __future__ import annotations

import argparse
import collections
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain

_LABEL = re.compile(r"[0-9a-f]+ <([^.$].*)>:")
_LINE = re.compile(r" *[0-9a-f]+: ([0-9a-f ]+)\t(.*?)(\s+(//|@ |# ).*)?")
_TARGET = re.compile(r"0x[0-9a-f]+ <(.*)>")
_NUMBER = re.compile(r"-?\b(0x[0-9a-f]+|\d+)\b|<.*>")
_REGISTER = re.compile(r"%(?!r[is]p)\w+|\b[xwrast]\d\d?\b")
_TEMPORARY = re.compile(r"%[re](ax|cx|dx|si|di)|\b([xw](8|9|1[0-5])|r[0-3]|a\d)\b")
_JUMP = re.compile(r"(b|b\.w|j|jmp) <([^+@]*)>")
_COPY_FOR_CALL = re.compile(
    r"movq %r(bx|bp|1[2-5]), %rdi|mov x0, x(19|2\d)|mov r0, r([4-9]|1[01])|mv a0, s\d+"
)
_CALL_BYTES, _SHORT_JUMP_BYTES = 4, 2
_LONGEST_REPEAT = 12
_SHOWN = 5


class Instruction(NamedTuple):
    text: str
    size: int


Functions = dict[str, list[Instruction]]


def disassemble(binary: Path, toolchain: Toolchain) -> Functions:
    functions: Functions = {}
    body: list[Instruction] = []
    for line in process.run([toolchain.tool("llvm-objdump"), "-d", binary]).text.splitlines():
        if label := _LABEL.fullmatch(line):
            body = functions.setdefault(label[1], [])
        elif found := _LINE.fullmatch(line):
            text = _TARGET.sub(r"<\1>", " ".join(found[2].split()))
            body.append(Instruction(text, len(found[1].replace(" ", "")) // 2))
    return {name: body for name, body in functions.items() if body and "@plt" not in name}


def _bytes(body: Sequence[Instruction]) -> int:
    return sum(each.size for each in body)


def _instructions(functions: Functions) -> Iterator[Instruction]:
    return itertools.chain.from_iterable(functions.values())


def similar_functions(functions: Functions) -> int:
    """Those that differ only in numbers and names, less a thunk of two calls' size for each."""
    alike = collections.defaultdict(list)
    for body in functions.values():
        alike[tuple(_NUMBER.sub("", each.text) for each in body)].append(_bytes(body))
    return sum(max(sum(sizes[1:]) - 2 * _CALL_BYTES * len(sizes), 0) for sizes in alike.values())


def _repeats(functions: Functions, spell: Callable[[str], str]) -> int:
    """Outlines greedily, the longest first, runs of instructions that name no label."""
    code = [*_instructions(functions)]
    is_free = ["<" not in each.text and not each.text.startswith(".") for each in code]
    saved = 0
    for length in range(_LONGEST_REPEAT, 1, -1):
        starts = collections.defaultdict(list)
        for at in range(len(code) - length):
            if all(is_free[at : at + length]):
                starts[spell(";".join(each.text for each in code[at : at + length]))].append(at)
        for places in sorted(starts.values(), key=len, reverse=True):
            taken: list[int] = []
            for at in places:
                if all(is_free[at : at + length]) and not (taken and at < taken[-1] + length):
                    taken.append(at)
            size = _bytes(code[places[0] : places[0] + length])
            if (gain := len(taken) * (size - _CALL_BYTES) - size - _CALL_BYTES) > 0:
                saved += gain
                for at in taken:
                    is_free[at : at + length] = [False] * length
    return saved


def equal_repeats(functions: Functions) -> int:
    return _repeats(functions, str)


def _renamed_repeats(functions: Functions, register: re.Pattern[str]) -> int:
    """What they add to the equal ones, if a value could have any such register for nothing."""

    def spell(text: str) -> str:
        numbers: dict[str, int] = {}
        return register.sub(lambda found: f"R{numbers.setdefault(found[0], len(numbers))}", text)

    return _repeats(functions, spell) - equal_repeats(functions)


def repeats_but_for_registers(functions: Functions) -> int:
    return _renamed_repeats(functions, _REGISTER)


def repeats_but_for_temporaries(functions: Functions) -> int:
    return _renamed_repeats(functions, _TEMPORARY)


def jumps_between_functions(functions: Functions) -> int:
    """As if all were short, and each function were entered from above by one that ends so."""
    long = sum(i.size - _SHORT_JUMP_BYTES for i in _instructions(functions) if _JUMP.match(i.text))
    entered = {found[2] for body in functions.values() if (found := _JUMP.match(body[-1].text))}
    return long + _SHORT_JUMP_BYTES * len(entered)


def copies_to_the_first_argument(functions: Functions) -> int:
    return _bytes([i for i in _instructions(functions) if _COPY_FOR_CALL.fullmatch(i.text)])


def second_halves_of_addresses(functions: Functions) -> int:
    """lld leaves a `nop` where it finds that one of AArch64's is near."""
    code = [*_instructions(functions)]
    return sum(
        first.size
        for first, second in itertools.pairwise(code)
        if first.text.startswith(("adrp ", "auipc "))
        or (first.text == "nop" and second.text.startswith("adr "))
    )


BOUNDS = (
    equal_repeats,
    repeats_but_for_registers,
    repeats_but_for_temporaries,
    similar_functions,
    jumps_between_functions,
    copies_to_the_first_argument,
    second_halves_of_addresses,
)


def _by_source_name(functions: Functions) -> collections.Counter[str]:
    sizes: collections.Counter[str] = collections.Counter()
    for name, body in functions.items():
        sizes[name.partition(".")[0]] += _bytes(body)
    return sizes


def print_against_gcc(ours: Functions, theirs: Functions) -> None:
    own, other = _by_source_name(ours), _by_source_name(theirs)
    losses = collections.Counter({name: own[name] - other[name] for name in own & other})
    print(f"\ngcc's is smaller in {len(+losses)} of the {len(losses)} functions that both have,")
    print(f"by {(+losses).total():,} bytes. Some of that is what either inlined. Most in:")
    for name, size in (+losses).most_common(_SHOWN):
        print(f"{size:8,}  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("--gcc", type=Path, help="The same program, as `shipped.py gcc` built it.")
    parser.add_argument("--clang_path")
    options = parser.parse_args()
    toolchain = find_toolchain(options.clang_path)
    functions = disassemble(options.binary, toolchain)
    print(f"{_bytes([*_instructions(functions)]):8,}  bytes of code")
    for bound in BOUNDS:
        print(f"{bound(functions):8,}  {bound.__name__.replace('_', ' ')}")
    if options.gcc:
        print_against_gcc(functions, disassemble(options.gcc, toolchain))


if __name__ == "__main__":
    try:
        main()
    except (CompilerOptError, OSError) as error:
        sys.exit(f"error: {error}")
