"""What inlining offers to tuning.

Either answer for a call assumes that both ends are ordinary and have no place of their own, and
that nothing needs the constants that inlining brings. native/safety/InliningDependence.h finds the
calls where that may not hold, and those get LLVM's answer.
"""

from __future__ import annotations

from compiler_opt.decisions.inlining.kind import Inlining
from compiler_opt.decisions.inlining.protocol import Mode
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.flips.search import Offer, Option, Situation
from compiler_opt.policy.rules import INLINE, OPTION


def offer(situation: Situation) -> Offer:
    assert isinstance(situation.compiler, CompilationRunner)
    kind = Inlining(situation.compiler, situation.policy, Mode.LOG_NAMES, guide=situation.guide)
    # Left to the last inliner, the calls that the earlier ones would have inlined can be flipped.
    late = Option(OPTION, "inline-late", is_default=True, is_global=False)
    return Offer(options=[late], flips=(INLINE, kind), share=0.3)
