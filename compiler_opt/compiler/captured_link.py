"""A link that runs anywhere: the inputs that `lld --reproduce` archives, and lld's own command.

The archive's response.txt is not used. It loses quoting and the working folder, and it respells
paths, on which scripts, run paths and the symbols of `--format=binary` depend.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

_LISTING = "compiler-opt-link.rsp"
ARGUMENTS = f"@{_LISTING}"

# Their values are written into the binary, name an output, or start from the sysroot.
_VERBATIM = re.compile(r"--?(rpath|R|dynamic-linker|I|soname|h|filter|F|auxiliary|f|o|L=)=?")
_PATH = re.compile(r"(--?[\w-]+=|-[LT]|)([^-].*)", re.DOTALL)


def add_command(archive: Path, directory: Path, arguments: Sequence[str]) -> None:
    """Completes `archive` with the `arguments` that lld had when it wrote it, in `directory`."""
    with tarfile.open(archive, "a") as tar:
        names = tar.getnames()
        top = names[0].partition("/")[0]
        held = {name.removeprefix(top) for name in names}
        # lld reads a script's absolute paths from there.
        words = ["--chroot", os.path.relpath("/", directory)]
        is_binary = False
        for before, word in zip(["", *arguments], arguments, strict=False):
            if word.startswith("--load-pass-plugin="):
                # lld would run a plugin's passes once for each time that it is named.
                continue
            if before in ("-b", "--format", "-format") or re.match(
                "--?format=|-b(inary|elf)", word
            ):
                is_binary = word.endswith("inary")
            moved = _moved(before, word, directory, held)
            if is_binary and moved != word and not (before == "-L" or word.startswith("-")):
                # The symbols are named after the path, with _ for all but letters and digits.
                source = tar.getmember(top + os.path.normpath(directory / word))
                moved = re.sub(rb"[^0-9A-Za-z]", b"_", os.fsencode(word)).decode()
                _add(tar, f"{top}{directory / moved}", b"", link_to=source.name)
            words.append(moved)
        listing = "".join('"' + re.sub(r'(["\\])', r"\\\1", word) + '"\n' for word in words)
        _add(tar, f"{top}{directory / _LISTING}", os.fsencode(listing))


def _moved(before: str, word: str, directory: Path, held: set[str]) -> str:
    """Returns `word`, so that it names the archive's copy of a file or a folder."""
    found = _PATH.fullmatch(word)
    if not found or _VERBATIM.fullmatch(found[1] or before):
        return word
    option, path = found.groups()
    # The archive has no folder that a path only passes through.
    is_direct = ".." not in PurePath(re.sub(r"^(\.\.?/)+", "", path)).parts
    if is_direct and not os.path.isabs(path):
        return word
    place = os.path.normpath(directory / path)
    is_folder = (option or before).strip("-=") in ("L", "library-path", "sysroot")
    return option + os.path.relpath(place, directory) if is_folder or place in held else word


def _add(tar: tarfile.TarFile, name: str, content: bytes, link_to: str = "") -> None:
    member = tarfile.TarInfo(name)
    member.size, member.linkname = len(content), link_to
    member.type = tarfile.LNKTYPE if link_to else tarfile.REGTYPE
    tar.addfile(member, io.BytesIO(content))


@contextlib.contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """Yields the copy of the link's folder, in which to run lld on ARGUMENTS."""
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
            listing = tar.getnames()[-1]
        yield Path(scratch, listing).parent
