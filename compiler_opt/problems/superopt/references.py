"""Refuses a function whose very bytes, and not just its results, something else relies on."""

from __future__ import annotations

import re
from collections.abc import Iterator

from compiler_opt.problems.superopt.source import PATCH_TABLES, Function, Statement

# Stale debug information misleads a debugger, but does not change what the program does.
_DEBUG_SECTIONS = (".debug", ".zdebug", ".stab")
_DESCRIBES = re.compile(r"\.(size|type|loc|stab[snd]|cfi_\w+)\b")
_ENDS_WHAT_PRECEDES = re.compile(
    r"\.(size|cfi_endproc|\d?byte|short|value|word|long|quad|zero|asci|str)"
)
_TAKES_ADDRESS = re.compile(r"j|call|lea|.*(\$|@GOT)", re.IGNORECASE)
_WORD = re.compile(r'"(?:\\.|[^"\\])*"|%?[A-Za-z_.\d][\w.$]*')
# What compilers add to a function, by a symbol or a register in it, and how to do without.
_INSTRUMENTATION = {
    r"%fs:(40|0x28)\b|__stack_chk_": ("the stack protector's canary", "-fno-stack-protector"),
    r"\b_*mcount\b|__fentry__": ("a profiler's hook", "no -pg"),
    r"__cyg_profile_": ("a tracing hook", "no -finstrument-functions"),
    r"__(hw)?[a-z]{1,2}san_|__sanitizer_": ("a sanitizer's check", "-fno-sanitize=all"),
    r"__(llvm_)?gcov|__profc_": ("a coverage counter", "no --coverage or -fprofile-generate"),
    r"%fs:112\b|__morestack": ("a check for a split stack", "no -fsplit-stack"),
    r"__x86_return_thunk": ("a return thunk", "-mfunction-return=keep"),
}


def check_uninstrumented(function: Function) -> None:
    for statement in function.instructions:
        for pattern, (what, remedy) in _INSTRUMENTATION.items():
            if re.search(pattern, statement.text):
                message = f"This is {what}, which a rewrite cannot keep. Compile with {remedy}."
                raise function.source.error(statement.line, message)


def check_unreferenced(function: Function) -> None:
    """The rest of the file may call the function, take its address, and patch its padding."""
    statements = function.source.statements
    entry, inner = _labels(function)
    for index, statement in enumerate(statements):
        if (
            (statement.is_instruction and function.start <= index < function.end)
            or statement.label
            or statement.section.startswith(_DEBUG_SECTIONS)
            or _DESCRIBES.match(statement.text)
        ):
            continue
        for word, label in _referred_to(statements, index):
            if label in inner or (label in entry and not _is_entry_address(statement, word)):
                raise function.source.error(
                    statement.line,
                    f"This refers to the bytes of {function.name or 'the function'}, at {word}, "
                    f"from {statement.section}, and a rewrite would change them. Remove it, or "
                    "compile without the flag that adds it.",
                )


def _labels(function: Function) -> tuple[set[tuple[str, int]], set[tuple[str, int]]]:
    """Returns the labels up to the first instruction after the padding, and those after it."""
    statements = function.source.statements
    code = range(function.start + len(function.entry_padding), function.end)
    first = next((index for index in code if statements[index].is_instruction), function.end)
    start = function.start
    while start and not _ends_other_code(statements[start - 1]):
        start -= 1
    section = statements[function.end - 1].section

    def within(indices: range) -> set[tuple[str, int]]:
        here = [index for index in indices if statements[index].section == section]
        return {_key(name, index) for index in here if (name := statements[index].label)}

    return within(range(start, first)), within(range(first, function.end))


def _ends_other_code(statement: Statement) -> bool:
    ends = statement.is_instruction or _ENDS_WHAT_PRECEDES.match(statement.text)
    return bool(ends) and not statement.in_patch_table


def _key(name: str, index: int) -> tuple[str, int]:
    """A label that is a number may be defined many times, so its place tells which it is."""
    return name, index if name.isdigit() else 0


def _referred_to(statements: list[Statement], at: int) -> Iterator[tuple[str, tuple[str, int]]]:
    """Yields each word among a statement's operands, and the label that it would name."""
    for word in _WORD.findall(re.sub(r"^[^\s=]+", "", statements[at].text)):
        if re.fullmatch(r"\d+[bf]", word):
            places = range(at, len(statements)) if word[-1] == "f" else range(at, -1, -1)
            place = next((index for index in places if statements[index].label == word[:-1]), -1)
            yield word, _key(word[:-1], place)
        elif not word.isdigit():
            yield word, _key(word, 0)


def _is_entry_address(statement: Statement, word: str) -> bool:
    name = re.escape(word)
    if re.search(rf"{name}(@\w+)? ?\+ ?\(?\d|\d ?\+ ?{name}", statement.text):
        return False
    if statement.is_instruction:
        return bool(_TAKES_ADDRESS.match(statement.text))
    # Tables such as .stack_sizes and xray_instr_map describe code from a local label at its start.
    is_local = re.match(r"\.L(?!.*\$local$)|\d", word)
    return not is_local or statement.section.startswith((*PATCH_TABLES, ".gcc_except_table"))
