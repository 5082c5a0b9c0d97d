"""Sets training up on the links that projects ship."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError, OutOfTimeError
from compiler_opt.core.executor import Executor
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.evaluation.objective import Objective
from compiler_opt.evaluation.validation import SplitConfig
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.search import linked_project
from compiler_opt.search.decisions import kinds
from compiler_opt.search.function_network import network_spec, rewrites_spec
from compiler_opt.search.linked_project import LinkedProjects, StoredSizeJudge
from compiler_opt.search.options import preset
from compiler_opt.search.program import Program
from compiler_opt.search.search import SearchContext, SearchSpace
from compiler_opt.workflows.project import Project

_LOG = logging.getLogger(__name__)


class LinkedTraining:
    """A link takes a whole project, so whole projects train or validate."""

    def __init__(
        self, project: Project, executor: Executor, validation: SplitConfig, safety: Safety
    ) -> None:
        project.runner.require_plugin("Training on a link")
        self._project, self._executor, self._safety = project, executor, safety
        self._scratch = tempfile.TemporaryDirectory()
        self.training, validating = validation.split_projects(project.corpora)
        names = {corpus.name for corpus in self.training}
        is_held_out = names.isdisjoint(corpus.name for corpus in validating)
        programs = [self._program(corpus) for corpus in validating]
        self.judge = StoredSizeJudge(programs, is_held_out, executor.num_workers)

    def link(self, start: Policy | None, deadline: Deadline = NEVER) -> LinkedProjects:
        """Links each training project once, under its target's preset."""
        programs, count = [self._program(c) for c in self.training], self._executor.num_workers
        _LOG.info("Linking %d projects, to see what their links keep.", len(programs))
        targets = linked_project.side_by_side(Program.target, programs, count)
        by_target = dict(zip(targets, programs, strict=True))
        spaces = {target: self._spaces(by_target[target]) for target in sorted(by_target)}
        presets = {
            target: preset([option for space in own for option in space.options])
            for target, own in spaces.items()
        }
        presets = {**(start.presets if start else {}), **presets}
        plain = Policy(safety=self._safety, presets=presets)

        def units(program: Program) -> list:
            try:
                linked = linked_project.link_once(program, plain, deadline)
            except OutOfTimeError:
                raise OutOfTimeError(
                    f"The time budget ran out before the first round, while {program.corpus.name} "
                    "was still being linked. Raise --time_budget."
                ) from None
            return linked_project.units_of(program, linked)

        found = [u for own in linked_project.side_by_side(units, programs, count) for u in own]
        if not found:
            raise ConfigError("The links keep no function of the corpora. Check --link_command.")
        moves = dict.fromkeys(m for own in spaces.values() for space in own for m in space.moves)
        toolchain = programs[0].compiler.toolchain
        functions = network_spec(kinds.moves_and_features(toolchain)[1], moves)
        rewrites, features = kinds.rewrites_and_features(toolchain)
        return LinkedProjects(found, plain, functions, rewrites_spec(features, rewrites))

    def _program(self, corpus: Corpus) -> Program:
        scratch = Path(tempfile.mkdtemp(dir=self._scratch.name))
        builder = self._project.builder(self._executor, corpus)
        program = Program(builder, corpus, Objective(()), scratch)
        if program.lto and not program.steers_link:
            raise ConfigError(
                f"The link of {corpus.name} optimises, but not in lld, so no policy reaches it. "
                "Link with -fuse-ld=lld, or train with no link."
            )
        program.safety = self._safety
        return program

    def _spaces(self, program: Program) -> Sequence[SearchSpace]:
        compiler = program.compiler
        architecture = kinds.architecture(compiler.target(program.corpus.modules[0]))
        context = SearchContext(compiler, architecture, Policy(), None, allow_slower=False)
        return kinds.search_spaces(list(kinds.KINDS), context)[0]
