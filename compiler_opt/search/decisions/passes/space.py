"""The passes that a function can skip or add, and how it can be laid out and scheduled.

native/ applies the choices, to ordinary functions alone (native/safety/Ordinary.h) that do not call
setjmp. The numbers are priors: the bytes that a move saves in a kilobyte of code.
"""

from __future__ import annotations

from compiler_opt.search.decisions.passes.ir_skipping import RULE_KIND, IrSkipping
from compiler_opt.search.move import Edit, Move
from compiler_opt.search.search import Option, SearchContext, SearchSpace

# Each of these asks whether it may run, and is told no for every `optnone` function. So the rest of
# the code generator is right without it. Skipping one can reorder blocks, which the unwind tables
# of AArch64 and RISC-V bear only with the prologue in the entry block; Passes.cpp keeps it there.
SKIPPED = {
    "machine-sink": 2.5,
    "machine-cse": 2.5,
    "block-placement": 1.2,
    "shrink-wrap": 2.0,
    "loop-reduce": 1.0,
    "codegenprepare": 1.0,
    "opt-phis": 0.6,
    "branch-folder": 0.5,
    "twoaddressinstruction": 0.4,
    "postra-machine-sink": 0.4,
    "machine-latecleanup": 0.4,
    "stack-slot-coloring": 0.3,
    "consthoist": 0.5,
    "early-tailduplication": 0.3,
    "machine-scheduler": 0.4,
    "early-machinelicm": 0.3,
    "post-RA-sched": 0.3,
    "postmisched": 0.3,
    "peephole-opt": 0.1,
    "early-ifcvt": 0.5,
    "x86-fixup-leas": 2.0,
    "x86-optimize-leas": 2.5,
    "x86-cmov-conversion": 0.5,
    "x86-cf-opt": 0.3,
    "lrshrink": 0.3,
    "if-converter": 0.8,
    "arm-ldst-opt": 0.1,
    "aarch64-ccmp": 0.5,
    "aarch64-condopt": 0.3,
    "riscv-merge-base-offset": 0.5,
    "riscv-fold-mem-offset": 0.3,
    "riscv-codegenprepare": 0.3,
}
# These assume only valid IR, and keep the order and width of volatile and atomic accesses. Each is
# in clang's own pipeline for these processors, or is one of the following:
# - sink and speculative-execution move an instruction by one block, if LLVM's analyses allow it;
# - reg2mem, mergereturn, break-crit-edges and order-blocks restate the same control flow.
# Not gvn-sink: in LLVM 22 its output varies from run to run, and so would the binary.
ADDED = {
    "reg2mem,sroa": 1.5,
    "order-blocks": 1.0,
    "early-cse<memssa>": 0.9,
    "speculative-execution": 0.5,
    "sink": 0.6,
    "loop(loop-reduce)": 0.4,
    "memcpyopt": 0.25,
    "slp-vectorizer": 0.25,
    "loop(loop-rotate)": 0.25,
    "jump-threading": 0.15,
    "simplifycfg<hoist-common-insts;sink-common-insts>": 0.15,
    "mldst-motion<split-footer-bb>": 0.2,
    "instcombine<no-verify-fixpoint>": 0.1,
    "mergereturn": 0.1,
    "break-crit-edges": 0.1,
    "gvn": 0.1,
    "reassociate": 0.1,
}
# It takes a register, so it assumes that no assembly needs that one.
_ADDED_ON_X86 = {"keep-frame-pointer": 6.0}
# Both only lower a switch to comparisons.
SLOWER = {"lower-switch": 2.0, "drop-jump-tables": 2.0}

# It can grow a frame without bound.
_NOT_LEARNED = ("stack-slot-coloring",)
# Under this prior, labels are better spent on other moves.
_WORTH_LEARNING = 0.25


def _move(kind: str, word: str, edit: Edit, prior: float) -> Move:
    # A loop pass cannot be watched.
    is_watched = kind == "skip" and word != "loop-reduce"
    is_learned = prior >= _WORTH_LEARNING and word not in _NOT_LEARNED
    return Move(kind, word, edit, prior, is_watched, is_learned)


def search_space(context: SearchContext) -> SearchSpace:
    is_x86 = context.architecture == "x86"
    added = ADDED | (_ADDED_ON_X86 if is_x86 else {}) | (SLOWER if context.allow_slower else {})
    # Each is the kind of rule, the word, and whether it is among the first.
    for_every_function = [
        ("skip", "loop-reduce", True),
        (RULE_KIND, "licm", False),
        (RULE_KIND, "slpvectorizer", False),
        ("skip", "early-machinelicm", True),
        # Left in one order, more sequences repeat, for the outliner to take.
        *[("skip", "postmisched", True)] * (context.architecture == "aarch64"),
        # Both are LLVM's one list scheduler, which keeps every dependence in any order of priority.
        ("schedule", "list-burr", is_x86),
        # It moves only blocks whose branches LLVM can rewrite. Bar on x86, it assumes that the
        # prologue is in the entry block, which ShortenBranches.cpp checks.
        ("layout", "2", True),
        # AArch64 has one width of branch.
        *[("layout", "relay", True)] * (context.architecture != "aarch64"),
    ]
    return SearchSpace(
        options=[Option(*fields, is_global=False) for fields in for_every_function],
        flips=(RULE_KIND, IrSkipping(context.compiler, context.policy)),
        share=0.08,
        moves=[
            *(_move("skip", word, Edit.TOGGLE, prior) for word, prior in SKIPPED.items()),
            *(_move("add", word, Edit.APPEND, prior) for word, prior in added.items()),
            Move("add", "", Edit.DROP, 0.1),
            *(Move("schedule", word, Edit.RESTART, 1.5) for word in ("source", "list-burr")),
            Move("schedule", "25", Edit.RESEED, 0.7),
            Move("layout", "2", Edit.RESEED, 0.6),
        ],
    )
