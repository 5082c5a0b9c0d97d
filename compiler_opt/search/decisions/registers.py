"""The steps that a function's register priorities can take. Priorities.cpp applies them.

The allocator is right in any order. It could only fail to find the registers for a large statement
of assembly, and a function with one is not ordinary (native/safety/Ordinary.h).
"""

from __future__ import annotations

from compiler_opt.search.move import Edit, Move
from compiler_opt.search.search import Option, SearchContext, SearchSpace

_KIND = "registers"
_ORDERS = {"most-used": 1.5, "hinted-most-used": 1.5, "densest": 1.0, "shortest": 0.8}
# The per cent of the live ranges that get a random priority.
_SHARES = {"5": 0.3, "30": 0.5}


def search_space(context: SearchContext) -> SearchSpace:
    # Every register of AArch64 has the same encoding, so only spills and copies are at stake.
    scale = 0.3 if context.architecture == "aarch64" else 1.0
    is_arm = context.architecture == "arm"
    return SearchSpace(
        options=[Option(_KIND, "hinted-most-used", is_default=is_arm, is_global=False)],
        moves=[
            *(Move(_KIND, word, Edit.RESTART, scale * prior) for word, prior in _ORDERS.items()),
            *(Move(_KIND, word, Edit.RESEED, scale * prior) for word, prior in _SHARES.items()),
            Move(_KIND, "", Edit.DROP, 0.05),
        ],
    )
