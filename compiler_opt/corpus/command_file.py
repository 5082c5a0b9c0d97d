"""A module's NAME.cmd: the `-cc1` line that ml-compiler-opt needs, and the driver's flags.

A `-cc1` line suits only the clang that wrote it, while any later one takes the driver's flags. So
those ride along in a last word: a macro, which means nothing to a compile of bitcode.
"""

from __future__ import annotations

import functools
import json
import os
import re
import zlib
from collections.abc import Sequence

from compiler_opt.corpus import options
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

_MACRO = "-DCOMPILER_OPT_DRIVER_FLAGS_V1="


def front_end_line(toolchain: Toolchain, command: Sequence[options.Option]) -> tuple[str, ...]:
    """Returns the `-cc1` line that driver flags come to; nothing if `command` is one already."""
    if not command or options.is_front_end(command):
        return ()
    return _ask_driver(toolchain.clang, tuple(options.spell(command)))


@functools.lru_cache(maxsize=256)
def _ask_driver(clang: str, flags: tuple[str, ...]) -> tuple[str, ...]:
    command = [clang, *flags, "-###", "-fintegrated-as", "-c", "-x", "ir", os.devnull]
    for line in process.run(command, check=False).stderr.splitlines():
        words = [re.sub(r"\\(.)", r"\1", word) for word in re.findall(r'"((?:[^"\\]|\\.)*)"', line)]
        if words[1:2] == ["-cc1"]:
            found = options.parse([word for word in words[1:] if word != os.devnull])
            kept = (o for o in options.for_bitcode(found) if o.flag != "-main-file-name")
            return tuple(options.spell(kept))
    return ()


def encode(command: Sequence[str], front_end: Sequence[str], index: str | None) -> bytes:
    """`index` is the ThinLTO index, whose flag ml-compiler-opt expects to find and replace."""
    words = [*(front_end or command), *([f"-fthinlto-index={index}"] if index and command else [])]
    if front_end:
        words.append(_MACRO + json.dumps([_checksum(words, command), *command]))
    return os.fsencode("\0".join(words))


def decode(text: str) -> list[str]:
    """Returns the driver's flags, unless there are none or someone has edited the line since."""
    *words, last = text.rstrip("\0\r\n").split("\0")
    try:
        checksum, *command = json.loads(last.removeprefix(_MACRO))
    except (ValueError, TypeError):
        return [*words, last]
    return command if checksum == _checksum(words, command) else [*words, last]


def _checksum(words: Sequence[str], command: Sequence[str]) -> int:
    return zlib.crc32(json.dumps([words, list(command)]).encode())
