"""The passes that a function can skip or add, and how it can be laid out and scheduled.

native/ applies the choices. Only passes that LLVM itself treats as optional are skipped. The
numbers are priors: the bytes that a move saves in a kilobyte of code.
"""

from __future__ import annotations

from compiler_opt.decisions.passes.ir_skipping import RULE_KIND, IrSkipping
from compiler_opt.flips.move import Edit, Move
from compiler_opt.flips.search import Offer, Option, Situation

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
# Not gvn-sink: in LLVM 22 its output varies from run to run, and so would the binary.
ADDED = {
    "reg2mem,sroa": 1.5,
    "scalarizer<load-store>": 0.8,
    "order-blocks": 1.0,
    "early-cse<memssa>": 0.9,
    "gvn-hoist": 0.9,
    "speculative-execution": 0.5,
    "sink": 0.6,
    "load-store-vectorizer": 0.3,
    "loop(loop-reduce)": 0.4,
    "slsr": 0.3,
    "memcpyopt": 0.25,
    "slp-vectorizer": 0.25,
    "loop(loop-rotate)": 0.25,
    "jump-threading": 0.15,
    "simplifycfg<hoist-common-insts;sink-common-insts>": 0.15,
    "mldst-motion<split-footer-bb>": 0.2,
    "separate-const-offset-from-gep": 0.5,
    "instcombine<no-verify-fixpoint>": 0.1,
    "mergereturn": 0.1,
    "break-crit-edges": 0.1,
    "gvn": 0.1,
    "reassociate": 0.1,
}
_ADDED_ON_X86 = {"keep-frame-pointer": 6.0}
SLOWER = {"lower-switch": 2.0, "drop-jump-tables": 2.0}

# The first can grow a frame without bound, and the second is little used outside GPU code.
_NOT_LEARNED = ("stack-slot-coloring", "load-store-vectorizer")
# Under this prior, labels are better spent on other moves.
_WORTH_LEARNING = 0.25


def _move(kind: str, word: str, edit: Edit, prior: float) -> Move:
    # A loop pass cannot be watched.
    is_watched = kind == "skip" and word != "loop-reduce"
    is_learned = prior >= _WORTH_LEARNING and word not in _NOT_LEARNED
    return Move(kind, word, edit, prior, is_watched, is_learned)


def offer(situation: Situation) -> Offer:
    is_x86 = situation.architecture == "x86"
    added = ADDED | (_ADDED_ON_X86 if is_x86 else {}) | (SLOWER if situation.allow_slower else {})
    # Each is the kind of rule, the word, and whether it is among the first.
    for_every_function = [
        ("skip", "loop-reduce", True),
        (RULE_KIND, "licm", False),
        (RULE_KIND, "slpvectorizer", False),
        ("skip", "early-machinelicm", True),
        # Left in one order, more sequences repeat, for the outliner to take.
        *[("skip", "postmisched", True)] * (situation.architecture == "aarch64"),
        ("schedule", "list-burr", is_x86),
        ("layout", "2", True),
        # AArch64 has one width of branch.
        *[("layout", "relay", True)] * (situation.architecture != "aarch64"),
    ]
    return Offer(
        options=[Option(*fields, is_global=False) for fields in for_every_function],
        flips=(RULE_KIND, IrSkipping(situation.compiler, situation.policy)),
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
