"""The options worth trying on a whole program. native/Options.cpp applies them.

Each keeps the program's meaning, its calling conventions and its tail calls.
"""

from __future__ import annotations

from compiler_opt.flips.search import Offer, Option, Situation
from compiler_opt.policy.rules import OPTION

_ALL = ("x86", "aarch64", "arm", "riscv", "other")
_OUTLINING = ("aarch64", "arm", "riscv")

# In the order of trial: the option, where it is on offer, and where it is among the first.
_Table = list[tuple[str, tuple[str, ...], tuple[str, ...]]]
_OURS: _Table = [
    ("tiny-code-model", ("aarch64",), ()),
    ("rerun-oz", _ALL, ("x86", "arm", "riscv", "other")),
    ("no-plt", ("x86", "aarch64"), ("x86",)),
    ("store-arguments", ("x86",), ("x86",)),
    ("save-restore", ("riscv",), ("riscv",)),
    ("merge-functions", _ALL, ()),
]
_LATE: _Table = [
    ("-global-merge-on-const", _OUTLINING, ("riscv",)),
    ("-homogeneous-prolog-epilog", ("aarch64",), ("aarch64",)),
    ("-tail-merge-size=1", _ALL, _ALL),
    # On Thumb-2, LLVM 22 makes wrong code when it outlines again. On RISC-V it gains nothing.
    ("-machine-outliner-reruns=3", ("aarch64",), ("aarch64",)),
    ("-enable-global-merge-func", _ALL, ()),
    ("-consthoist-gep", ("riscv",), ()),
]
_EARLY: _Table = [
    ("-enable-pre=false", _ALL, _ALL),
    ("-enable-load-pre=false", _ALL, _ALL),
    ("-disable-licm-promotion", _ALL, ()),
]
# It counts the directives that -g adds, so it only stands in where `layout` rules cannot apply.
_LAYOUT: _Table = [("-apply-ext-tsp-for-size", _ALL, _ALL)]
_SLOWER: _Table = [("-enable-machine-outliner=always", ("x86",), ("x86",))]

# In a compile, the first would take too long, and the second cannot count a function's calls.
_IN_PRESET = {"rerun-oz": "rerun-oz-in-link", "no-plt": "no-plt-in-link"}


def offer(situation: Situation) -> Offer:
    target = situation.architecture if situation.architecture in _ALL else "other"
    slower = _SLOWER if situation.allow_slower else []
    layout = _LAYOUT if situation.compiler.toolchain.major < 21 or target == "other" else []
    options = [
        Option(
            OPTION,
            word,
            target in first,
            table is not _EARLY,
            table is not _OURS,
            in_preset=_IN_PRESET.get(word, ""),
        )
        for table in (slower, _OURS, layout, _LATE, _EARLY)
        for word, targets, first in table
        if target in targets
    ]
    if target in _OUTLINING and not situation.allow_slower:
        options.append(Option(OPTION, "spare-loops", True, is_global=False, is_for_speed=True))
    return Offer(options=options)
