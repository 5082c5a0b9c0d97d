"""Links a prepared program's objects with and without the plugin, and keeps what each link cost."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from shipped_programs import costs
from shipped_programs.building import plugin_flags
from shipped_programs.costs import Cost
from shipped_programs.steps import Subject, read_record

from compiler_opt.core import files

_CACHE_VARIABLE = "COMPILER_OPT_TRIAL_CACHE"


@dataclasses.dataclass(frozen=True)
class Plugin:
    label: str
    path: Path
    digest: str


@dataclasses.dataclass(frozen=True)
class Link:
    """One link with a plugin. `way` says with what threads and cache."""

    plugin: Plugin
    way: str
    binary: Path
    cost: Cost
    stored_bytes: int
    sha256: str


@dataclasses.dataclass(frozen=True)
class Measured:
    """A program's stock compiles and link, and its links with plugins."""

    subject: Subject
    compiles: Cost
    stock_link: Cost
    links: Sequence[Link]

    @property
    def stored_bytes(self) -> int:
        return self.subject.record("prepare")["stored_bytes"]


def stock_costs(subject: Subject, again: bool) -> tuple[Cost, Cost]:
    """Returns the cost of the compiles and of the link. Measures what `prepare` did not record."""
    path = subject.folder / "scaling/stock.json"
    record = read_record(path) or subject.record("prepare")
    compiles, linked = record.get("compiles"), None if again else record.get("link")
    with tempfile.TemporaryDirectory() as scratch:
        compiles = compiles or subject.build_in(Path(scratch)).compile(subject.tree(), workers=1)
        words = subject.build_in(subject.folder).link_command(f"{scratch}/stock")
        linked = linked or costs.measure(subject.folder, words)
    files.write_text(path, json.dumps({"compiles": compiles, "link": linked}, indent=1))
    return compiles, linked


def link(
    subject: Subject, plugin: Plugin, threads: int | None, warm: bool, again: bool
) -> list[Link]:
    """Links once with no cache of trials; or, if `warm`, into an empty one and then out of it."""
    build, links = subject.build_in(subject.folder), []
    on_threads = f", --threads={threads}" if threads else ""
    flags = [plugin_flags(plugin.path)[1], *[f"-Wl,--threads={threads}"] * bool(threads)]
    folder = subject.folder / "scaling" / plugin.digest / f"threads-{threads or 'default'}"
    caches = ("cold", "warm") if warm else ("no",)
    path = folder / f"{caches[-1]}-cache.json"
    if again or not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        environment = {name: text for name, text in os.environ.items() if name != _CACHE_VARIABLE}
        with tempfile.TemporaryDirectory(dir=folder) as trials:
            environment |= {_CACHE_VARIABLE: trials} if warm else {}
            measured = {}
            for cache in caches:
                # The cache knows a link by its output's name.
                words = [*build.link_command(str(folder / "linked")), *flags]
                measured[cache] = costs.measure(subject.folder, words, environment)
                (folder / "linked").replace(folder / f"{cache}-cache")
        files.write_text(path, json.dumps(measured, indent=1))
    for cache, cost in read_record(path).items():
        binary = folder / f"{cache}-cache"
        size, digest = build.stored_bytes(str(binary)), hashlib.sha256(binary.read_bytes())
        way = f"{plugin.label}, {cache} cache{on_threads}"
        links.append(Link(plugin, way, binary, cost, size, digest.hexdigest()))
    return links
