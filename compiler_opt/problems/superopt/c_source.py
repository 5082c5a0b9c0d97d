"""Compiles C to assembly, and reads a function's live registers from its signature."""

from __future__ import annotations

import dataclasses
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core import files
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt.isa import RAX, RDX, Kind
from compiler_opt.problems.superopt.registers import INTEGER_ARGUMENTS, Part, part_of
from compiler_opt.problems.superopt.source import AssemblyError, Source, read_text
from compiler_opt.problems.superopt.target import TRIPLE

_TYPE = r"<[^<>]*>|\b(?:i\d+|ptr|void|float|double|half|x86_fp80|fp128)\b"
_VECTOR_ARGUMENTS = 8


@dataclasses.dataclass(frozen=True)
class Compiled:
    """A C file's assembly.

    Attributes:
      ir: Where signatures are already lowered to the ABI.
      with_lines: The same instructions, with the directives of a line table.
    """

    assembly: str
    ir: str
    with_lines: str

    def place_of(self, instruction: int) -> str | None:
        """Returns the `file:line` of the instruction with this number."""
        names, place = {}, None
        for statement in Source(self.with_lines, "").statements:
            if match := re.match(r'\.file (\d+) (?:"[^"]*" )?"([^"]*)"', statement.text):
                names[match[1]] = match[2]
            elif match := re.match(r"\.loc (\d+) ([1-9]\d*)", statement.text):
                place = f"{names.get(match[1])}:{match[2]}"
            elif statement.is_instruction and (instruction := instruction - 1) < 0:
                return place
        return None

    def signature(self, function: str) -> tuple[tuple[Part, ...], tuple[Part, ...]]:
        """Returns the registers that hold the function's arguments, and those of its result."""
        pattern = rf'^define ([^@\n]*)@"?(?:\\01)?{re.escape(function)}"?\((.*)\)[^()\n]*'
        match = re.search(pattern, self.ir, re.MULTILINE)
        if not match or re.search(r"\b(?!ccc|fastcc)\w+cc\b|\.\.\.", match[0]):
            raise AssemblyError(
                f"{function} does not take fixed arguments by the System V convention. "
                "Give its registers with --def_in and --live_out."
            )
        # A struct passed `byval` is on the stack. Attributes like range(i32 0, 9) name types too.
        arguments = re.sub(r"ptr [^,]*byval\(", "byval(", match[2])
        result, arguments = (re.sub(r"\w+\([^()]*\)", "", text) for text in (match[1], arguments))
        if re.search(r"\bvoid\b", result):
            raise AssemblyError(
                f"{function} returns nothing in registers, so there is nothing to optimise. "
                "Return an integer, a vector or a struct of up to 16 bytes."
            )
        # Callers extend narrow arguments to 32 bits, and clang's code relies on it.
        return _assign(arguments, INTEGER_ARGUMENTS, 32), _assign(result, (RAX, RDX), 8)


def _assign(types: str, integer_registers: Sequence[int], narrowest: int) -> tuple[Part, ...]:
    integers, vectors = list(integer_registers), list(range(_VECTOR_ARGUMENTS))
    parts = []
    for name in re.findall(_TYPE, re.sub(r"%[\w.]+", "", types)):
        bits = 64 if name == "ptr" else int(name[1:]) if name.startswith("i") else 0
        if not bits and vectors:
            parts.append(part_of(Kind.XMM, vectors.pop(0)))
        elif bits and len(integers) >= (count := -(-bits // 64)):
            width = min(64, max(narrowest, 1 << (bits - 1).bit_length()))
            parts += [part_of(Kind.REGISTER, integers.pop(0), width) for _ in range(count)]
    return tuple(parts)


def compile_c(toolchain: Toolchain, path: Path, cpu: str, cflags: Sequence[str]) -> Compiled:
    text = read_text(path)
    with tempfile.TemporaryDirectory() as scratch:
        # A copy, because clang reads only UTF-8. Diagnostics still name the original.
        copy = Path(scratch, path.name)
        quoted = str(path).replace("\\", "\\\\").replace('"', '\\"')
        files.write_text(copy, f'#line 1 "{quoted}"\n{text}')
        # With no .addrsig directive, the GNU assembler takes the output too. With no tables, a
        # switch becomes branches.
        command = [
            toolchain.clang,
            TRIPLE,
            f"-march={cpu}",
            "-fno-addrsig",
            "-fno-jump-tables",
            f"-iquote{path.parent}",
        ]
        command += [*cflags, "-S", "-o", "-", str(copy)]
        outputs = []
        for extra in ([], ["-emit-llvm"], ["-gline-tables-only", "-fdebug-compilation-dir=."]):
            result = process.run([*command, *extra], check=False)
            if result.status:
                raise AssemblyError(
                    f"{path} does not compile. Correct it, or --cflags.\n{result.stderr.strip()}"
                )
            outputs.append(result.stdout.decode(errors="surrogateescape"))
    return Compiled(*outputs)
