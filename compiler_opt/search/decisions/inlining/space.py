"""What inlining offers to tuning.

Either answer for a call assumes that both ends are ordinary and have no place of their own, and
that nothing needs the constants that inlining brings. native/safety/InliningDependence.h finds the
calls where that may not hold, and those get LLVM's answer.
"""

from __future__ import annotations

from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.policy.rules import INLINE, LATE_INLINE, OPTION
from compiler_opt.search.decisions.inlining.kind import Inlining
from compiler_opt.search.search import Option, SearchContext, SearchSpace


def search_space(context: SearchContext) -> SearchSpace:
    kind = Inlining(context.compiler, context.policy, InlinerFlag.LOG_NAMES, guide=context.guide)
    # Left to the last inliner, the calls that the earlier ones would have inlined can be flipped.
    late = Option(OPTION, "inline-late", is_default=True, is_global=False)
    return SearchSpace(options=[late], flips=(INLINE, kind), share=0.3, measured=[LATE_INLINE])
