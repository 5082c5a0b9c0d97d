"""The options worth trying on a whole program, and what each assumes. native/ applies them.

Only `share-tails` and `reuse-flags` reach a module that a linker script may place unseen
(native/safety/Placement.h). Ours pass over the functions that are not ordinary
(native/safety/Ordinary.h). policy/retired.py has those whose assumptions cannot be checked.
"""

from __future__ import annotations

from compiler_opt.policy.rules import OPTION
from compiler_opt.search.search import Option, SearchContext, SearchSpace

_KNOWN = ("x86", "aarch64", "arm", "thumb-1", "riscv")
_ELF = (*_KNOWN, "i386")
_ALL = (*_ELF, "other")
_WIDE = ("x86", "aarch64", "riscv")
_COMPACT = ("x86", "i386", "arm", "thumb-1", "riscv")
_OUTLINING = ("aarch64", "arm", "thumb-1", "riscv")
_JUMPING = ("aarch64", "arm", "riscv")
_PINNING = ("x86", "aarch64", "arm")
_ORDERING = ("x86", *_JUMPING)
_X86 = ("x86", "i386")

# In the order of trial: the option, where it is on offer, and where it is among the first.
_Table = list[tuple[str, tuple[str, ...], tuple[str, ...]]]
_OURS: _Table = [
    # LLVM's own pipeline. Its passes over the module must not move a placed variable, nor one
    # that placed code uses, so those are pinned first.
    ("rerun-oz", _ALL, ()),
    # Skips one optional pass, and assumes nothing.
    ("store-arguments", ("x86",), ("x86",)),
    # Assumes that t0 is free on entry, that the saved registers are the ABI's, and that no signal
    # unwinds the routines. See SaveRestore.cpp and SharedRoutines.h.
    ("save-restore", ("riscv",), ("riscv",)),
    # Assumes that an instruction does only what its operands and flags say, that a call overwrites
    # only the link register and a veneer's, and that nothing lies in x86's red zone. Code that
    # checks its branches or returns is passed over. See native/decisions/outlining.
    ("outline", _KNOWN, _KNOWN),
    # Assumes of a jump what `outline` does of a call.
    ("share-tails", _JUMPING, _JUMPING),
    # Assumes that a table is reached only through its own address, which it follows to every load,
    # and that the code model keeps a binary within 2 GB. See native/decisions/tables.
    ("relative-tables", _WIDE, _WIDE),
    # Assumes what the allocator does: that a value may have any register of its class with which
    # LLVM finds no interference. See native/decisions/registers/Reassignment.cpp.
    ("reassign-registers", _COMPACT, _COMPACT),
    # Assumes what `reassign-registers` does.
    ("match-registers", _KNOWN, _KNOWN),
    # Assumes that a direct call to a local function returns straight from that function's code.
    # See native/decisions/flags.
    ("reuse-flags", ("thumb-1",), ("thumb-1",)),
    # Assumes that only the calls in sight enter a local function whose address is not taken. See
    # native/decisions/conventions.
    ("pin-arguments", _PINNING, _PINNING),
    # Assumes that the program compares only the addresses that LLVM marks as significant. See
    # native/decisions/merging.
    ("merge-similar", _ELF, _ELF),
    # Assumes that a linker keeps a section in one piece. See native/decisions/reach.
    ("order-functions", _ORDERING, _ORDERING),
    # Assumes that lld's command line names all of its inputs, and that it lays them out in its
    # usual way unless told otherwise. If that is wrong, the link fails.
    ("near-addresses", ("aarch64",), ("aarch64",)),
    # Assumes of a table what `relative-tables` does.
    ("narrow-tables", _ELF, _ELF),
    # Assumes that only its one jump reads a table, and that a linker keeps a function as it is.
    ("narrow-switches", ("x86",), ("x86",)),
]
_LLVMS: _Table = [
    # It moves constants out of their own sections, so it acts only under full LTO, where the
    # plugin reads the linker scripts.
    ("-global-merge-on-const", _OUTLINING, ("riscv",)),
    # It reaches every function at -Oz, so all of a module's must pass maySharePrologues.
    ("-homogeneous-prolog-epilog", ("aarch64",), ("aarch64",)),
    # These turn part of a pass off. That changes what the inliner sees, so they wait until no
    # function of the module depends on its answers.
    ("-enable-pre=false", _ALL, _ALL),
    ("-enable-load-pre=false", _ALL, _ALL),
    ("-disable-licm-promotion", _ALL, ()),
]
# It counts the directives that -g adds, so it only stands in where `layout` rules cannot apply.
# It may put any block first, which only x86's unwind tables allow for.
_LAYOUT: _Table = [("-apply-ext-tsp-for-size", _X86, _X86)]
# It takes no instruction that uses the stack, bar a function's end. Its open wrong-code bugs are
# for Windows (llvm-project 210009 and 213862), and tuning is for ELF.
_SLOWER: _Table = [("-enable-machine-outliner=always", ("x86",), ("x86",))]


def search_space(context: SearchContext) -> SearchSpace:
    target = context.architecture if context.architecture in _ALL else "other"
    slower = _SLOWER if context.allow_slower else []
    layout = _LAYOUT if context.compiler.toolchain.major < 21 else []
    options = [
        Option(
            OPTION,
            word,
            is_default=target in first,
            is_global=table is not _OURS,
        )
        for table in (slower, _OURS, layout, _LLVMS)
        for word, targets, first in table
        if target in targets
    ]
    # It only withholds blocks from the outliner, and passes over code with landing pads for BTI.
    if target in _OUTLINING and not context.allow_slower:
        options.append(Option(OPTION, "spare-loops", True, is_global=False, is_for_speed=True))
    # Assumes what relative-tables does. In the hot function only a constant argument changes.
    if target in _WIDE and context.has_profile:
        options.append(Option(OPTION, "pass-tables", True, is_global=False))
    return SearchSpace(options=options)
