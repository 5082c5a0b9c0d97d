"""What the inlining benchmarks share: sample corpora, cached builds, and CPU-time budgets."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from compiler_opt.core import files
from compiler_opt.corpus import samples
from compiler_opt.corpus.corpus import Corpus, load_corpora
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.executors.local import LocalExecutor
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.inlining.runner import CompilationRunner

Sizes = dict[str, int]


def command(*words: object) -> list[str]:
    return [sys.executable, "-m", "compiler_opt", *map(str, words)]


def tree_cpu_seconds(pid: int) -> float:
    """Returns the CPU time so far of a process and all its descendants, living or not."""
    total, root = 0.0, psutil.Process(pid)
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def watch(words: Sequence[str]) -> Iterator[float]:
    """Runs a command and yields its CPU time twice a second. Leaving the loop interrupts it."""
    process = subprocess.Popen(words)
    try:
        while process.poll() is None:
            yield tree_cpu_seconds(process.pid)
            time.sleep(0.5)
        if process.returncode:
            raise SystemExit(f"{words[3]} failed; see above.")
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


@dataclasses.dataclass(frozen=True)
class Workbench:
    """A folder of downloads, corpora and results. Whatever is there already is not made again."""

    root: Path
    toolchain: Toolchain
    workers: int
    # For each run of train_locally that pretraining makes.
    training_flags: tuple[str, ...] = ()

    @property
    def flags(self) -> list[str]:
        return [f"--clang_path={self.toolchain.clang}", f"--num_workers={self.workers}"]

    def database(self, project: str) -> Path:
        recipe = samples.load_recipes()[project]
        return samples.fetch(recipe, self.root / "sources", self.toolchain.clang)

    def corpus(self, project: str) -> Corpus:
        folder = self.root / "corpora" / project
        if not (folder / "corpus_description.json").exists():
            paths = [f"--input={self.database(project)}", f"--output_dir={folder}"]
            subprocess.run(command("extract_corpus", *paths, *self.flags), check=True)
        return load_corpora(folder)[0]

    def folder_of(self, name: str, projects: Sequence[str]) -> Path:
        """Returns a --data_path that holds just `projects`."""
        return self.gather(name, [self.corpus(project).root for project in projects])

    def gather(self, name: str, corpora: Sequence[Path]) -> Path:
        """Returns a --data_path that holds just the corpora in these folders."""
        folder = self.root / "sets" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for corpus in corpora:
            (folder / corpus.name).symlink_to(corpus)
        return folder

    def has_result(self, name: str) -> bool:
        return self._result_path(name).exists()

    def _result_path(self, name: str) -> Path:
        return self.root / "results" / f"{name}.json"

    def result(self, name: str, measure: Callable[[], Any]) -> Any:
        path = self._result_path(name)
        if not path.exists():
            files.write_text(path, json.dumps(measure(), indent=1))
        return json.loads(path.read_text())

    @contextlib.contextmanager
    def builder(self) -> Iterator[Builder]:
        with contextlib.closing(LocalExecutor(self.workers)) as executor:
            yield Builder(CompilationRunner.create(self.toolchain), executor)
