"""Captures a module from a file that the build left: an object, or bare bitcode."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import bitcode, options, words
from compiler_opt.corpus.build import ObjectEntry, SourceEntry
from compiler_opt.corpus.capture import Capture, Settings
from compiler_opt.corpus.options import Option, Role
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_FAT_LTO_SECTION = ".llvm.lto"
_NO_BITCODE = (
    "It has no embedded bitcode. Pass the build's compile_commands.json instead, wrap the build "
    "(extract_corpus --output_dir DIR -- make), or build with -Xclang -fembed-bitcode=all."
)


def is_object(start: bytes) -> bool:
    return bitcode.is_bitcode(start) or start.startswith((b"\x7fELF", b"\0asm", *_MACH_O))


def read_entry(entry: ObjectEntry) -> bytes:
    if entry.span is None:
        return words.read_bytes(entry.path)
    offset, size = entry.span
    if size > words.MAX_FILE_BYTES:
        raise CorpusError(f"It is over the limit of {words.MAX_FILE_BYTES >> 20:,} MiB. Split it.")
    with entry.path.open("rb") as stream:
        return os.pread(stream.fileno(), size, offset)


def capture(entry: ObjectEntry, toolchain: Toolchain, settings: Settings, scratch: Path) -> Capture:
    """Returns the entry's bitcode, with its embedded command or else the one that it implies."""
    content, stored = read_entry(entry), b""
    if not bitcode.is_bitcode(content):
        content, stored = _sections(content, toolchain, settings, scratch)
    bitcode.check_readable(bitcode.producer_major(content[:1024]), toolchain, "It")
    arguments = os.fsdecode(stored).rstrip("\0").split("\0")
    lto = None
    # rustc embeds bitcode too, with no command or with its own.
    if not arguments[0].startswith("-"):
        copy = scratch / f"{os.getpid()}.bc"
        copy.write_bytes(content)
        traits = bitcode.inspect(copy, toolchain, settings.limits)
        arguments, lto = [*traits.flags, "-c"], traits.lto
    settings.check_filter(arguments)
    parsed = options.parse(arguments)
    if options.opt_level(parsed) == "-O0":
        raise CorpusError(
            "It was built at -O0, where nothing is inlined. Build with -Oz or -Os, or capture "
            "the build's compile_commands.json with --opt_level=Oz."
        )
    folders = [entry.directory, Path(options.last_value(parsed, "-fdebug-compilation-dir") or "")]
    index = entry.thinlto_index
    if named := options.last_value(parsed, "-fthinlto-index"):
        index = _find(named, folders) or entry.directory / named
    if index is None and settings.distributed_thinlto:
        raise CorpusError("It is not the output of a ThinLTO back end.")
    command, notes = _with_side_files(options.for_bitcode(parsed), folders)
    if lto and not index:
        notes.append(
            "built with -flto, so clang has inlined once already; the build's "
            "compile_commands.json gives the bitcode from before that"
        )
    return Capture(
        content,
        command,
        [entry.path, *([index] if index else [])],
        thinlto_index=words.read_bytes(index) if index else None,
        lto=None if index else lto,
        notes=notes,
    )


def _find(name: str, folders: list[Path]) -> Path | None:
    paths = (folder / name for folder in folders if folder.is_absolute())
    return next((path for path in paths if os.path.isfile(path)), None)


def _with_side_files(command: list[Option], folders: list[Path]) -> tuple[list[Option], list[str]]:
    kept, notes = [], []
    for option in command:
        if option.role is not Role.SIDE_FILE:
            kept.append(option)
        elif path := _find(option.value, folders):
            kept.append(option.with_value(str(path)))
        else:
            notes.append(f"captured without {option.words[-1]}, which is missing")
    return kept, notes


def _sections(
    content: bytes, toolchain: Toolchain, settings: Settings, scratch: Path
) -> tuple[bytes, bytes]:
    """Returns an object's bitcode, and its command if it has one."""
    mach_o = content.startswith(_MACH_O)
    code_names = [settings.bitcode_section, "__LLVM,__bitcode" if mach_o else ".llvmbc"]
    command_names = [settings.cmd_section, "__LLVM,__cmdline" if mach_o else ".llvmcmd"]

    def present(names: list[str | None]) -> str | None:
        found = (n for n in names if n and os.fsencode(n.rpartition(",")[2]) + b"\0" in content)
        return next(found, None)

    code, command = present([*code_names, _FAT_LTO_SECTION]), present(command_names)
    if code is None or bitcode.MAGIC not in content:
        raise CorpusError(
            _NO_BITCODE if is_object(content) else "It is not an object or bitcode. Build it again."
        )
    name = str(os.getpid())
    (scratch / f"{name}.o").write_bytes(content)
    wanted = {f"{name}.bc": code, **({f"{name}.cmd": command} if command else {})}
    dumps = [f"--dump-section={section}={file}" for file, section in wanted.items()]
    objcopy = settings.objcopy or toolchain.tool("llvm-objcopy")
    result = process.run(
        [objcopy, *dumps, f"{name}.o", os.devnull], cwd=scratch, check=False, limits=settings.limits
    )
    if result.status:
        cause = result.stderr.strip().partition("\n")[0].rpartition(".o': ")[2]
        raise CorpusError(f"llvm-objcopy cannot read its bitcode ({cause}). Build it again.")
    dumped = [(scratch / file).read_bytes() for file in wanted]
    if not bitcode.is_bitcode(dumped[0]):
        raise CorpusError(_NO_BITCODE)
    if command and (b"\0" + dumped[1]).count(b"\0-cc1\0") > 1:
        raise CorpusError("It is several modules linked together. Pass the objects it was made of.")
    return dumped[0], dumped[1] if command else b""


def capture_back_end(
    entry: SourceEntry, toolchain: Toolchain, settings: Settings, scratch: Path
) -> Capture:
    """Runs a distributed ThinLTO back end again, to get its bitcode after importing."""
    parsed = options.parse(entry.flags)
    output = scratch / f"{os.getpid()}.native.o"
    arguments = [
        *options.spell(options.for_bitcode(parsed)),
        f"-fthinlto-index={options.last_value(parsed, '-fthinlto-index')}",
        *("-mllvm", "-lto-embed-bitcode=post-merge-pre-opt", "-w", "-fno-crash-diagnostics"),
        *("-c", "-x", "ir", entry.source, "-o", str(output)),
    ]
    process.run([toolchain.clang, *arguments], cwd=entry.directory, limits=settings.limits)
    made = capture(ObjectEntry(entry.output, entry.directory, output), toolchain, settings, scratch)
    # The index changes with any module that this one imports from.
    return dataclasses.replace(made, inputs=[entry.directory / entry.source, *made.inputs[1:]])
