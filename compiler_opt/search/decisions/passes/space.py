"""What passes, layout, scheduling and rewrites offer. PassMoves.cpp says what passes assume."""

from __future__ import annotations

from compiler_opt.search.decisions.passes.ir_skipping import RULE_KIND, IrSkipping
from compiler_opt.search.search import Option, SearchContext, SearchSpace


def search_space(context: SearchContext) -> SearchSpace:
    is_x86 = context.architecture == "x86"
    # Each is the kind of rule, the word, and whether it is among the first.
    for_every_function = [
        ("skip", "loop-reduce", True),
        (RULE_KIND, "licm", False),
        (RULE_KIND, "slpvectorizer", False),
        ("skip", "early-machinelicm", True),
        # With eight registers, a value that is kept for later is often spilled.
        *[("skip", "machine-cse", True), ("skip", "consthoist", True)]
        * (context.architecture == "thumb-1"),
        # Left in one order, more sequences repeat, for the outliner to take.
        *[("skip", "postmisched", True)] * (context.architecture == "aarch64"),
        # Both are LLVM's one list scheduler, which keeps every dependence in any order of priority.
        ("schedule", "list-burr", is_x86),
        # It moves only blocks whose branches LLVM can rewrite. Bar on x86, it assumes that the
        # prologue is in the entry block, which ShortenBranches.cpp checks.
        # WebAssembly's branches have no width.
        *[("layout", "2", True)] * (context.architecture != "wasm"),
        # AArch64 has one width of branch.
        *[("layout", "relay", True)] * (context.architecture not in ("aarch64", "wasm")),
    ]
    return SearchSpace(
        options=[Option(*fields, is_global=False) for fields in for_every_function],
        flips=(RULE_KIND, IrSkipping(context.compiler, context.policy)),
        share=0.08,
        measured=["skip", "add", "schedule", "layout", "rewrite"],
    )
