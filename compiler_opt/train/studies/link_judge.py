"""Scores a study's policies by each held-out project's own link."""

from __future__ import annotations

from collections.abc import Sequence

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.problem import Score
from compiler_opt.core.savings import mean_percent_saved
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.evaluation.validation import LinkedSizeJudge, Split
from compiler_opt.policy.policy import Policy


class LinkJudge:
    """Takes the geometric mean over projects, which come grouped under their links' builders.

    Attributes:
      unseen: Whether no module of `corpora` is trained on.
      links: "command", "full LTO" or "thin LTO", for each project that has a link of its own.
    """

    def __init__(self, groups: Sequence[tuple[Builder, list[Corpus]]], unseen: bool) -> None:
        self.corpora = [corpus for _, corpora in groups for corpus in corpora]
        self.unseen = unseen
        self.links = {
            corpus.name: f"{lto} LTO" if (lto := builder.lto(corpus)) else "command"
            for builder, corpora in groups
            for corpus in corpora
            if builder.link_command
        }
        self._judges = [LinkedSizeJudge(builder, Split([], corpora)) for builder, corpora in groups]

    @property
    def description(self) -> str:
        count = sum(len(corpus.modules) for corpus in self.corpora)
        kind = "held-out modules" if self.unseen else "modules, among them those trained on"
        return f"linked size of {count} {kind}"

    def prepare(self, deadline: Deadline) -> None:
        for judge in self._judges:
            judge.prepare(deadline)

    def score(self, policy: Policy, deadline: Deadline) -> Score:
        savings: dict[str, float] = {}
        for judge in self._judges:
            savings |= judge.score(policy, deadline).details["projects"]
        return Score(mean_percent_saved(savings.values()), {"projects": savings})
