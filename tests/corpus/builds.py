"""Makes small builds, captures them in this process, and compiles what was captured."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from compiler_opt.corpus.capture import inputs
from compiler_opt.corpus.capture.job import Settings
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.corpus.extract import extract
from compiler_opt.executors.inline import InlineExecutor

PROJECTS = Path(__file__).parents[1] / "projects"

LIBRARY = """
extern int sink(int);
static int twice(int x) { return sink(x) + sink(x + 1); }
int first(int x) { for (int i = 0; i < x; i++) x += twice(i); return x; }
int second(int x) { return twice(x) * 3; }
"""
MAIN = """
int second(int);
__attribute__((noinline)) int sink(int x) { return *(volatile int *)&x; }
int main(int count, char **words) { return second(count) != 9; }
"""


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


def copy_project(name, folder):
    return Path(shutil.copytree(PROJECTS / name, folder / name))


def database(root, *entries):
    """Writes compile_commands.json. A string is a command whose last word is its file."""
    records = [{"command": e, "file": e.split()[-1]} if isinstance(e, str) else e for e in entries]
    path = root / "compile_commands.json"
    path.write_text(json.dumps([{"directory": str(root), **record} for record in records]))
    return path


def capture(path, output, clang=None, base=None, **settings):
    build = inputs.read_build(path, base=base)
    toolchain = inputs.choose_toolchain(build, clang)
    return extract(build, output, toolchain, InlineExecutor(), Settings(**settings))


def reasons(report):
    return {Path(item.entry).name: item.reason for item in report.skipped}


def snapshot(root):
    return {p: p.stat().st_mtime_ns for p in root.rglob("*") if p.is_file()}


def compile_corpus(root):
    """Returns each module's object. The compiles must be silent, and write nothing else."""
    (corpus,) = load_corpora(root)
    objects = {}
    with tempfile.TemporaryDirectory() as elsewhere:
        for module in corpus.modules:
            command = [corpus.clang, *module.arguments(), "-o", "-"]
            result = subprocess.run(command, cwd=elsewhere, capture_output=True)
            assert (result.returncode, result.stderr) == (0, b"")
            objects[module.name] = result.stdout
        assert not list(Path(elsewhere).iterdir())
    return objects


def size(content):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        return int(run("llvm-size-22", file.name).splitlines()[1].split()[0])
