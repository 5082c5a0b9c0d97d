"""The passes that a function can skip or add. native/Passes.cpp applies the choices.

Only passes that LLVM itself treats as optional are skipped. The numbers are priors: the bytes that
a move saves in a kilobyte of code.
"""

from __future__ import annotations

from compiler_opt.decisions.passes.ir_skipping import RULE_KIND, IrSkipping
from compiler_opt.flips.search import Edit, Move, Offer, Option, Situation

SKIPPED = dict.fromkeys(
    [
        "loop-reduce",
        "mergeicmps",
        "expand-memcmp",
        "consthoist",
        "codegenprepare",
        "type-promotion",
        "simplifycfg",
        "early-tailduplication",
        "opt-phis",
        "early-ifcvt",
        "x86-cmov-conversion",
        "early-machinelicm",
        "machine-cse",
        "machine-sink",
        "peephole-opt",
        "lrshrink",
        "x86-optimize-leas",
        "x86-cf-opt",
        "x86-avoid-sfb",
        "twoaddressinstruction",
        "machine-scheduler",
        "stack-slot-coloring",
        "machine-cp",
        "machinelicm",
        "postra-machine-sink",
        "shrink-wrap",
        "machine-latecleanup",
        "branch-folder",
        "tailduplication",
        "post-RA-sched",
        "postmisched",
        "block-placement",
        "break-false-deps",
        "x86-fixup-bw-insts",
        "x86-fixup-leas",
        "aarch64-condopt",
        "aarch64-ccmp",
        "aarch64-stp-suppress",
        "aarch64-cond-br-tuning",
        "aarch64-mi-peephole-opt",
        "arm-prera-ldst-opt",
        "arm-ldst-opt",
        "if-converter",
        "riscv-codegenprepare",
        "riscv-opt-w-instrs",
        "riscv-merge-base-offset",
        "riscv-fold-mem-offset",
        "riscv-make-compressible",
    ],
    1.0,
)
ADDED = dict.fromkeys(
    [
        "reg2mem,sroa",
        "loop(loop-reduce)",
        "mldst-motion<split-footer-bb>",
        "separate-const-offset-from-gep",
        "order-blocks",
        "keep-frame-pointer",
        "gvn-hoist",
        "gvn-sink",
        "gvn",
        "early-cse<memssa>",
        "sink",
        "instcombine<no-verify-fixpoint>",
        "reassociate",
        "nary-reassociate",
        "slsr",
        "jump-threading",
        "correlated-propagation",
        "simplifycfg<hoist-common-insts;sink-common-insts>",
        "simplifycfg<no-keep-loops;switch-range-to-icmp;forward-switch-cond>",
        "break-crit-edges",
        "mergereturn",
        "flatten-cfg",
        "loop(loop-rotate)",
        "loop-mssa(licm)",
        "loop(indvars)",
        "lcssa",
        "slp-vectorizer",
        "scalarizer<load-store>",
        "speculative-execution",
        "callsite-splitting",
        "dse",
        "memcpyopt",
        "consthoist",
        "div-rem-pairs",
        "aggressive-instcombine",
        "load-store-vectorizer",
    ],
    1.0,
)
_SLOWER = {"lower-switch": 2.0, "drop-jump-tables": 2.0}
_FOR_EVERY_FUNCTION = {"early-machinelicm": True, "loop-reduce": False, "machine-sink": False}


def offer(situation: Situation) -> Offer:
    added = ADDED | (_SLOWER if situation.allow_slower else {})
    return Offer(
        options=[
            *(Option("layout", word, True, is_global=False) for word in ("2", "relay")),
            *(Option("skip", word, first, is_global=False) for word, first in _FOR_EVERY_FUNCTION.items()),
        ],
        flips=(RULE_KIND, IrSkipping(situation.compiler, situation.policy)),
        share=0.1,
        moves=[
            *(
                Move("skip", word, Edit.TOGGLE, prior, word != "loop-reduce")
                for word, prior in SKIPPED.items()
            ),
            *(Move("add", word, Edit.APPEND, prior) for word, prior in added.items()),
            Move("add", "", Edit.DROP, 0.5),
            Move("layout", "2", Edit.RESEED, 1.5),
            Move("layout", "", Edit.DROP, 0.3),
        ],
    )
