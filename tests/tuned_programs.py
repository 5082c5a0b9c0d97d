"""A small program that runs, built as a user would, and tuned or given rules in process."""

import shlex
import subprocess
from pathlib import Path

from inlining_programs import make_corpus, misjudged

from compiler_opt.compiler import server
from compiler_opt.compiler.elf import ElfFile
from compiler_opt.compiler.request import Request
from compiler_opt.core.deadline import NEVER
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.llvm.process import DEFAULT_LIMITS
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.policy.rules import Rule, Rules
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.tune import TuneConfig, tune

FLAGS = ["-Oz", "-ffunction-sections", "-fdata-sections"]
LLD = ["-fuse-ld=lld", "-Wl,--gc-sections", "-Wl,--icf=all"]

# Loops, a switch and many live values, so that every kind of rule has something to change.
_WORK = """
extern int table[64];
int probe(int);
static int step(int *p) { return ((p[0] + SALT) ^ p[1]) + (p[2] & p[3]) - p[4]; }
ATTRIBUTE int NAME(int *p, int n) {
  int a = probe(n), b = probe(a), c = SALT, d = step(p), e = step(p + 2);
  for (int i = 0; i < n; i++) {
    switch (p[i] % 7) {
    case 0: a += probe(b ^ c) + table[n]; break;
    case 1: b -= probe(d + SALT) * table[n + 1]; break;
    case 2: if (probe(e) > a) { c ^= probe(a + b); continue; } d += table[n]; break;
    case 4: for (int j = 0; j < i; j++) e += p[j] * (n + c) + probe(j); break;
    case 5: if (probe(c) == 1000) return a; e -= probe(table[i] + 70000); break;
    default: d = probe(a - e) + probe(c - b);
    }
    if (a > 900) { a = probe(a) + table[2]; table[3] = a; } else { b = probe(b) + 5; table[3] = b; }
  }
  return a + b * c - d + e;
}
"""
_MAIN = """
#include <stdio.h>
int table[64], left(int *, int), right(int *, int);
int first_a_0(int *), second_a_0(int *), first_a_1(int *), second_a_1(int *);
int first_a_2(int *), second_a_2(int *);
__attribute__((noinline)) int probe(int x) { return (x * 37 + 11) & 1023; }
int (*volatile each[])(int *) = {
  first_a_0, second_a_0, first_a_1, second_a_1, first_a_2, second_a_2};
int (*volatile both[])(int *, int) = {left, right};
int main(void) {
  for (int i = 0; i < 64; i++) table[i] = probe(i);
  for (int i = 0; i < 6; i++) printf("%d %d\\n", each[i](table + i), both[i & 1](table + i, 9 * i));
}
"""


def work(name, salt=13, attribute=""):
    return _WORK.replace("NAME", name).replace("SALT", str(salt)).replace("ATTRIBUTE", attribute)


# Two of the files have a static function of one name.
SOURCES = {
    "main.c": _MAIN,
    "left.c": work("left"),
    "right.c": work("right", 15),
    "helpers.c": misjudged("a", 3),
}


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def output_of(binary, folder):
    path = folder / "ran"
    path.write_bytes(binary)
    path.chmod(0o755)
    return run(path)


def stored_bytes(path):
    text, data = run("llvm-size-22", path).splitlines()[1].split()[:2]
    return int(text) + int(data)


def code_of(content):
    """Returns each function's machine code, of an object made with -ffunction-sections."""
    parsed = ElfFile(content)
    spans = {
        name: parsed.section_span(f".text.{name}".encode())
        for function in parsed.functions()
        for name in function.symbols
    }
    return {name: content[span[0] : sum(span)] for name, span in spans.items()}


def with_rules(*lines, safety=Safety()):  # noqa: B008
    rules = tuple(sorted(Rule(*line.split()) for line in lines))
    return Policy(rules=Rules(named=rules), safety=safety)


def compile_under(policy, toolchain, source, *flags):
    """Returns the object, with no plugin at all if `policy` is None."""
    arguments = [*FLAGS, *flags, "-c", str(source)]
    if policy is None:
        return server.run_once([toolchain.clang, *arguments], Request(), DEFAULT_LIMITS)[0]
    request = CompilationRunner.create(toolchain).request(policy)
    command = server.compiler_command(toolchain, arguments)
    return server.run_once(command, request, DEFAULT_LIMITS)[0]


class SourceUnit:
    """A source file, for the engine to work on."""

    label = "a source file"

    def __init__(self, source, *flags):
        self._arguments = [*FLAGS, *flags, "-c", str(source)]

    def serve(self, compiler, first):
        return server.serving(compiler.toolchain, self._arguments, first=first)


class Built:
    """A project, its corpus and its binary `app`. With `archive`, llvm-ar takes all but main.c."""

    def __init__(
        self, folder, toolchain, sources=SOURCES, flags=FLAGS, link=LLD, linker=None, archive=None
    ):
        self.folder, self.tree, self.toolchain = folder, folder / "src", toolchain
        self._sources, self._flags, self._archive = sources, flags, archive
        self.corpus = make_corpus(folder, toolchain, sources, flags)
        self._objects = [f"{name}.o" for name in sources]
        inputs = [self._objects[0], "lib rest.a"] if archive else self._objects
        self._link = [*([linker] if linker else [toolchain.clang, *flags]), *link, *inputs]
        self.app = self.build(self.tree)

    def build(self, folder, compile_flags=(), link_flags=()):
        """Builds from source in `folder`, and returns the binary's path."""
        folder.mkdir(exist_ok=True)
        for name, text in self._sources.items():
            (folder / name).write_text(text)
            command = [self.toolchain.clang, *self._flags, *compile_flags]
            run(*command, "-c", name, "-o", f"{name}.o", cwd=folder)
        if self._archive:
            archiver = self.toolchain.tool("llvm-ar")
            run(archiver, self._archive, "lib rest.a", *self._objects[1:], cwd=folder)
        return self.link(folder, link_flags)

    def link(self, folder, link_flags):
        run(*self._link, *link_flags, "-o", "app", cwd=folder)
        return folder / "app"

    @property
    def link_command(self):
        return shlex.join([*self._link, "-o", "app"])

    def tune(self, root: Path, executor=None, deadline=NEVER, **settings):
        project = ProjectConfig(
            self.corpus.root, link_command=self.link_command, link_dir=self.tree
        )
        config = TuneConfig(project, root, **{"num_rounds": 1, **settings})
        return tune(config, executor or InlineExecutor(), deadline)

    def flags(self, root):
        """Returns the words of the same tuning as a command."""
        paths = [f"--data_path={self.corpus.root}", f"--root_dir={root}", f"--link_dir={self.tree}"]
        return ["tune", *paths, f"--link_command={self.link_command}"]
