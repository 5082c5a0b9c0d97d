"""Links Lua and brotli from objects, and runs the checks that come with them."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from compiler_opt.llvm.toolchain import Toolchain


def passes_own_checks(
    project: str, tree: Path, objects: Iterable[bytes], toolchain: Toolchain
) -> bool:
    """`project` is "lua" or "brotli", and `tree` holds the sample's sources."""
    with tempfile.TemporaryDirectory() as scratch:
        program, paths = Path(scratch, project), []
        for index, content in enumerate(objects):
            paths.append(Path(scratch, f"{index}.o"))
            paths[-1].write_bytes(content)
        link = [toolchain.clang, "-fuse-ld=lld", *paths, "-Wl,-E", "-ldl", "-lm", "-o", program]
        subprocess.run(link, check=True)
        return {"lua": _lua, "brotli": _brotli}[project](program, tree)


def _lua(program: Path, tree: Path) -> bool:
    suite = shutil.copytree(tree / "third-party/lua54/testes", program.parent / "testes")
    result = subprocess.run([program, "-e_U=true", "all.lua"], cwd=suite, capture_output=True)
    return result.returncode == 0 and b"final OK" in result.stdout


def _brotli(program: Path, tree: Path) -> bool:
    def run(data: bytes, *flags: str) -> bytes | None:
        result = subprocess.run([program, "-c", *flags], input=data, capture_output=True)
        return None if result.returncode else result.stdout

    samples = sorted((tree / "tests/testdata").glob("*.compressed"))
    for sample in samples:
        plain = sample.with_suffix("").read_bytes()
        packed = [sample.read_bytes(), *(run(plain, "-q", level) for level in ("1", "5", "10"))]
        if any(data is None or run(data, "-d") != plain for data in packed):
            return False
    return bool(samples)
