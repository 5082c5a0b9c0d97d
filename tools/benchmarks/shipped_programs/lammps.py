"""LAMMPS, the large C++ program: the headers that its build generates, and its tests of forces."""

from __future__ import annotations

import math
import re
from pathlib import Path

import yaml

from compiler_opt.core import files
from compiler_opt.core.errors import CompilerOptError
from shipped_programs.checks import expect

# Those of its own "basic" preset.
PACKAGES = ("KSPACE", "MANYBODY", "MOLECULE", "RIGID")

_STYLES = """
    angle atom body bond command compute dihedral dump fix improper integrate kspace minimize nbin
    npair nstencil ntopo pair reader region
"""
# Each kind of style that is tested, and its energy in LAMMPS's own words.
_ENERGIES = {
    "pair": "evdwl+ecoul",
    "bond": "ebond",
    "angle": "eangle",
    "dihedral": "edihed",
    "improper": "eimp",
}
# The stock build does not give this one's energy.
_LEFT_OUT = "manybody-pair_edip_multi.yaml"
_FEWEST_TESTS = 180
_TOLERANCE = 1e-7


def configure(tree: Path, generated: Path) -> None:
    folders = [tree / "src", *(tree / "src" / package for package in PACKAGES)]
    headers = {path.name: path.read_bytes() for f in folders for path in sorted(f.glob("*.h"))}
    for style in _STYLES.split():
        mark = f"#ifdef {style.upper()}_CLASS".encode()
        names = [name for name, text in headers.items() if mark in text]
        files.write_text(
            generated / f"style_{style}.h", "".join(f'#include "{n}"\n' for n in names)
        )
        # These only let an error name the package that a missing style is in.
        files.write_text(generated / f"packages_{style}.h", "")
    packages = "".join(f'"{package}", ' for package in PACKAGES)
    files.write_text(
        generated / "lmpinstalledpkgs.h",
        f"const char *LAMMPS_NS::LAMMPS::installed_packages[] = {{{packages}nullptr}};\n",
    )
    facts = ("git_commit", "git_branch", "git_descriptor")
    files.write_text(
        generated / "lmpgitversion.h",
        "const bool LAMMPS_NS::LAMMPS::has_git_info = false;\n"
        + "".join(f'const char LAMMPS_NS::LAMMPS::{fact}[] = "";\n' for fact in facts),
    )


def check(program: Path, tree: Path, scratch: Path) -> None:
    """Runs the unit tests' cases as input scripts, since their own driver is another program."""
    folder, passed = tree / "unittest/force-styles/tests", 0
    styles = _styles(expect("Pair styles", scratch, program, "-help"))
    for potential in (tree / "potentials").iterdir():
        (scratch / potential.name).symlink_to(potential)
    # The cases of fixes, which start with an f, have trajectories and no energies.
    for path in sorted(folder.glob("[!f]*.yaml")):
        case = yaml.load(path.read_text(), yaml.CBaseLoader)
        kind = next((kind for kind in _ENERGIES if f"{kind}_style" in case), None)
        needed = {tuple(line.split()) for line in case["prerequisites"].splitlines()}
        if not kind or not needed <= styles or path.name == _LEFT_OUT:
            continue
        files.write_text(scratch / "in.case", _script(case, kind, folder))
        output = expect("Total wall time", scratch, program, "-in", "in.case")
        energies = map(float, re.findall(r"(?m)^energy (\S+)$", output))
        for when, energy in zip(("init", "run"), energies, strict=True):
            parts = ("vdwl", "coul") if kind == "pair" else ("energy",)
            expected = sum(float(case[f"{when}_{part}"]) for part in parts)
            if not math.isclose(energy, expected, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE):
                raise CompilerOptError(
                    f"{path.name}: the {when} energy is {energy}, not {expected}."
                )
        passed += 1
    if passed < _FEWEST_TESTS:
        raise CompilerOptError(f"The program has the styles for only {passed} of its tests.")


def _styles(help_text: str) -> set[tuple[str, ...]]:
    """Returns pairs such as ("bond", "harmonic")."""
    sections = re.findall(r"\* (\w+) styles:?\n([^*]*)", help_text)
    return {(kind.lower(), name) for kind, names in sections for name in names.split()}


def _script(case: dict[str, str], kind: str, folder: Path) -> str:
    """Returns an input that prints the style's energy at the start, and after four steps."""
    report = f'print "energy $({_ENERGIES[kind]}:%.17g)"'
    lines = [
        f"variable input_dir index {folder}",
        case["pre_commands"],
        f"include {folder / case['input_file']}",
        f"{kind}_style {case[f'{kind}_style']}",
        *(f"{kind}_coeff {line}" for line in case[f"{kind}_coeff"].splitlines()),
        "pair_modify table 0 table/disp 0" if kind == "pair" else "",
        case["post_commands"],
        "run 0 post no",
        report,
        "fix 1 all nve",
        "run 4 post no",
        report,
    ]
    return "\n".join(lines) + "\n"
