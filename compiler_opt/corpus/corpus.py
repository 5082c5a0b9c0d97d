"""Reads corpora in ml-compiler-opt's format."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

from compiler_opt.core.errors import CorpusError

DESCRIPTION = "corpus_description.json"


@dataclasses.dataclass(frozen=True)
class Module:
    """One translation unit, as bitcode that has not been through the inliner."""

    project: str
    name: str
    bitcode: Path

    @property
    def label(self) -> str:
        return f"{self.project}/{self.name}"

    def arguments(self) -> list[str]:
        """Returns clang's arguments for an object file, input included, less `-o`.

        They start with `-cc1` if they are the front end's, and are the driver's otherwise.
        """
        words = self.bitcode.with_suffix(".cmd").read_text().rstrip("\0").split("\0")
        compile_only = [] if words[0] == "-cc1" else ["-c"]
        return [*words, *compile_only, "-x", "ir", str(self.bitcode)]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """One project's modules, in link order. `clang` is the compiler that captured them."""

    name: str
    root: Path
    modules: tuple[Module, ...]
    clang: str | None = None
    lto: str | None = None


def load_corpora(data_path: str | Path) -> list[Corpus]:
    """Reads one corpus, or each corpus in a folder of them."""
    root = Path(data_path).resolve()
    found = (
        [root]
        if (root / DESCRIPTION).exists()
        else [p.parent for p in root.glob(f"*/{DESCRIPTION}")]
    )
    if not found:
        raise CorpusError(f"{data_path} holds no corpus. Make one with extract_corpus.")
    corpora = []
    for folder in sorted(found):
        description = json.loads((folder / DESCRIPTION).read_text())
        names = description["modules"]
        modules = tuple(Module(folder.name, name, folder / f"{name}.bc") for name in names)
        corpora.append(Corpus(folder.name, folder, modules, description.get("clang")))
    return corpora
