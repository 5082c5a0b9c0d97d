"""Links corpora under policies, with no front end, and keeps the stored bytes and the frames."""

from __future__ import annotations

import dataclasses
import hashlib
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shipped_programs.steps import Record, Subject
from workbench import Workbench

from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.core.deadline import NEVER
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.executor import Failure
from compiler_opt.corpus.corpus import Corpus, load_corpora
from compiler_opt.evaluation.link_command import LinkCommand
from compiler_opt.evaluation.objective import Objective
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.program import Program
from compiler_opt.workflows.project import corpus_identity


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A policy to measure. `key` stands for its weights, presets and limits, and the plugin."""

    label: str
    policy: Policy
    key: str

    @classmethod
    def create(cls, label: str, policy: Policy, runner: CompilationRunner) -> Candidate:
        runner.check(policy)
        plugin = _digest(training_plugin(runner.toolchain).parent.name.encode())
        return cls(label, policy, f"{_digest(runner.request(policy).encode())}-{plugin}")


@dataclasses.dataclass(frozen=True)
class Case:
    """A corpus and its link; with none, the default link."""

    name: str
    corpus: Corpus
    link: LinkCommand | None = None

    @classmethod
    def of(cls, subject: Subject) -> Case:
        text = (subject.folder / "link.txt").read_text().strip()
        (corpus,) = load_corpora(subject.folder / "corpus")
        name = f"{subject.program.name}-{subject.build}"
        return cls(name, corpus, LinkCommand.parse(text, subject.folder))

    @property
    def bitcode_bytes(self) -> int:
        return sum(module.bitcode.stat().st_size for module in self.corpus.modules)


def weigh(
    bench: Workbench, cases: Sequence[Case], candidates: Sequence[Candidate]
) -> list[list[Record]]:
    """Returns each case's baseline, then its candidates. A link that failed has an empty record."""
    # A link with LTO keeps one worker busy, so the longest start first.
    ordered = sorted(cases, key=lambda case: -case.bitcode_bytes)
    with bench.builder() as builder, ThreadPoolExecutor(bench.workers) as pool:
        jobs = {c.name: pool.submit(_weigh, bench, builder, c, candidates) for c in ordered}
        try:
            return [jobs[case.name].result() for case in cases]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _weigh(
    bench: Workbench, builder: Builder, case: Case, candidates: Sequence[Candidate]
) -> list[Record]:
    inputs = bench.toolchain.version, corpus_identity([case.corpus]), case.link and case.link.text
    folder = f"links/{case.name}-{_digest(ascii(inputs).encode())}"
    names = [f"{folder}/{key}" for key in ("baseline", *(each.key for each in candidates))]
    policies = zip(names, [None, *(each.policy for each in candidates)], strict=True)
    if missing := {name: policy for name, policy in policies if not bench.has_result(name)}:
        with tempfile.TemporaryDirectory() as scratch:
            # One Program, so that policies which act only in the link share their compiles.
            own = dataclasses.replace(builder, link_command=case.link)
            program = Program(own, case.corpus, Objective(), Path(scratch))
            try:
                links = program.link(list(missing.values()), NEVER)
            except CompilerOptError as error:
                links = [Failure(error)] * len(missing)
        for name, linked in zip(missing, links, strict=True):
            if isinstance(linked, Failure):
                print(f"error: {name}: {linked.message}", file=sys.stderr)
            elif linked.build.failures:
                print(f"error: {name}: {min(linked.build.failures)} fails.", file=sys.stderr)
            else:
                frames = {key: each.frame for key, each in linked.functions.items() if each.size}
                bench.result(name, {"stored_bytes": linked.cost, "frames": frames}.copy)
        print(f"{case.name}: done.", file=sys.stderr)
    return [bench.result(name, dict) if bench.has_result(name) else {} for name in names]


def largest_frame_growth(baseline: Record, linked: Record) -> tuple[int, str]:
    """Returns the bytes and the function, among those that both links have."""
    before, after = baseline["frames"], linked["frames"]
    return max(((after[f] - before[f], f) for f in after if f in before), default=(0, ""))
