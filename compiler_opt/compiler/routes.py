"""Chooses between the two ways to a stock clang, and says what each cannot do."""

from __future__ import annotations

from compiler_opt.compiler import channel, protocol
from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.core.errors import ConfigError, SpecMismatchError, ToolchainError
from compiler_opt.core.spec import Spec
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.policy import ir2vec
from compiler_opt.policy.inlining import DEFAULT_FEATURE, inlining_spec
from compiler_opt.policy.lite import AnyPolicy, LitePolicy
from compiler_opt.policy.policy import Policy

ROUTES = ("auto", "plugin", "channel")
FEATURE_SETS = ("auto", "extended", "standard")


def choose(toolchain: Toolchain, route: str, features: str) -> tuple[str, Spec]:
    """Returns the route and its features: the plugin's extended ones where LLVM's headers exist."""
    if route not in ROUTES or features not in FEATURE_SETS:
        raise ConfigError(
            f"The route must be one of {ROUTES} and the features one of {FEATURE_SETS}; "
            f"got {route!r} and {features!r}."
        )
    if route == "auto":
        route = "plugin" if toolchain.include_dir() or features == "extended" else "channel"
    if route == "channel" and features == "extended":
        raise ConfigError("Only the plugin has the extended features. Use --route=plugin.")
    if route == "channel":
        names = channel.feature_names(toolchain)
    else:
        mode = InlinerFlag.STANDARD if features == "standard" else InlinerFlag.EXTENDED
        names = protocol.feature_names(toolchain, mode)
    if route == "channel" or features == "standard":
        # A model built into LLVM is not told the heuristic's answer.
        names = tuple(name for name in names if name != DEFAULT_FEATURE)
    return route, inlining_spec(names)


def check_channel(toolchain: Toolchain, policy: AnyPolicy | None) -> None:
    """Raises if `policy`, or following the heuristic, is beyond this compiler's channel."""
    offered = channel.feature_names(toolchain)
    clang = f"clang {toolchain.version}"
    remedy = f"Use the plugin, which needs LLVM's headers. {install_hint(toolchain.major)}"
    if isinstance(policy, LitePolicy):
        remedy = "Use the LLVM that it was trained with."
    if policy is None and DEFAULT_FEATURE not in offered:
        raise ToolchainError(
            f"The interactive channel of {clang} reports the heuristic's answer wrongly, so "
            f"it cannot be followed or cloned. Use clang 22, or another route. {remedy}"
        )
    if policy is not None:
        scalars = inlining_spec(ir2vec.scalars(policy.spec.features))
        scalars.columns_in(offered, f"the interactive channel of {clang}", remedy)
        if policy.rules or (isinstance(policy, Policy) and (policy.presets or policy.effort)):
            raise SpecMismatchError(
                f"The channel cannot apply a tuned policy, or one trained on a link. {remedy}"
            )
