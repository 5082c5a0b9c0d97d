"""What a model can use once it is built into LLVM."""

from __future__ import annotations

from compiler_opt.policy.ir2vec import scalars
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import INLINE

# In the order of LLVM 19 to 22. LLVM feeds a model those that it takes, and never says that the
# model wants others.
_NAMES = """
    sroa_savings sroa_losses load_elimination call_penalty call_argument_setup
    load_relative_intrinsic lowered_call_arg_setup indirect_call_penalty jump_table_penalty
    case_cluster_penalty switch_default_dest_penalty switch_penalty unsimplified_common_instructions
    num_loops dead_blocks simplified_instructions constant_args constant_offset_ptr_args
    callsite_cost cold_cc_penalty last_call_to_static_bonus is_multiple_blocks nested_inlines
    nested_inline_cost_estimate threshold callee_basic_block_count callsite_height node_count
    nr_ctant_params cost_estimate edge_count caller_users caller_conditionally_executed_blocks
    caller_basic_block_count callee_conditionally_executed_blocks callee_users
    is_callee_avail_external is_caller_avail_external
"""
LLVM_FEATURES = tuple(_NAMES.split())


def why_not_built_in(policy: AnyPolicy) -> str | None:
    """Says why the policy would decide otherwise inside LLVM; None if it would not."""
    reasons = []
    if isinstance(policy, Policy) and policy.network is None:
        reasons.append("it has no network")
    elif extra := [name for name in scalars(policy.spec.features) if name not in LLVM_FEATURES]:
        more = f" and {len(extra) - 1} more features" if len(extra) > 1 else ""
        reasons.append(f"it reads {extra[0]!r}{more}, which LLVM does not give a built-in model")
    if policy.rules:
        kinds = {rule.kind for rule in policy.rules.named}
        kinds |= {INLINE} if policy.rules.sites or policy.rules.callees else set()
        reasons.append(
            f"it has {len(policy.rules):,} tuned rules that only the plugin applies "
            f"({', '.join(sorted(kinds))})"
        )
    return ", and ".join(reasons) or None
