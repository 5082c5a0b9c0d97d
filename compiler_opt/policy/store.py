"""Stores a policy as `policy.json`, `rules.txt`, and a file for any weights of its own.

policy.json has the `network` for inlining and those for `functions` and `rewrites`; `effort`, the
limits and the `presets`; and the projects, LLVM, gin settings and score that it came from. A
network is null; or the release and digest of a pretrained one; or its named features and actions,
with its scaling and layers in `weights-HASH.npz`. That file also has any IR2Vec vocabulary.

A policy's features and actions bind by name. What a compiler offers beyond them is ignored, and
what it lacks is an error that names it. A feature's meaning never changes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.core import files, ownership
from compiler_opt.core.errors import FormatError, LaterFormatError, SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.policy import rules as named_rules
from compiler_opt.policy import upgrade
from compiler_opt.policy.ir2vec import Vocabulary
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import MAX_EFFORT, Policy, Safety
from compiler_opt.policy.retired import without_retired
from compiler_opt.policy.rules import Rule, Rules
from compiler_opt.policy.scaling import Scaling, ScalingKind
from compiler_opt.policy.upgrade import Arrays

MANIFEST = "policy.json"
PRETRAINED, PRESETS = "pretrained", "presets"
PRETRAINED_DIR = Path(__file__).parent.parent / "pretrained"
_FORMAT = "compiler-opt policy"
_VERSION = 5
# Policy's fields that hold a network, and what leads the names of its arrays.
_NETWORKS = {"network": "", "functions": "functions.", "rewrites": "rewrites."}
_WEIGHTS = f"weights-{12 * '[0-9a-f]'}.npz"

is_manifest = ownership.json_of(_FORMAT)
_has_no_rule = ownership.matching(rb"\A# compiler-opt rules[^\n]*\n#[^\n]*\n\Z")
# What `save_policy` replaces. Rules that have lost their policy.json are for a person to deal with.
FILES: ownership.Outputs = {
    MANIFEST: is_manifest,
    named_rules.FILE_NAME: lambda path: is_manifest(path.with_name(MANIFEST)) or _has_no_rule(path),
    # Only the same weights have the same name, and others are kept.
    _WEIGHTS: lambda path: True,
}


def to_arrays(policy: Policy) -> dict[str, np.ndarray]:
    """Returns every number in the policy, by name."""
    arrays = policy.network.arrays() if policy.network else {}
    for name, rules in (("site", policy.rules.sites), ("callee", policy.rules.callees)):
        if rules:
            keys = sorted(rules)
            arrays[f"{name}_keys"] = np.array(keys, np.uint64)
            arrays[f"{name}_actions"] = np.array([rules[key] for key in keys], bool)
    for field, prefix in _NETWORKS.items():
        if prefix and (network := getattr(policy, field)):
            arrays |= {prefix + name: each for name, each in network.arrays().items()}
    if policy.ir2vec:
        arrays["ir2vec"] = np.frombuffer(policy.ir2vec.text.encode(), np.uint8)
    return arrays


def _shape(network: Network) -> dict[str, Any]:
    spec = dataclasses.asdict(network.spec)
    return {"spec": spec, "scaling": network.scaling.kind, "num_layers": len(network.layers)}


def describe(policy: Policy) -> dict[str, Any]:
    """Returns everything else, as JSON values. `_assemble` puts the two together again."""
    return {
        "network": policy.network and _shape(policy.network),
        "functions": policy.functions and _shape(policy.functions),
        "rewrites": policy.rewrites and _shape(policy.rewrites),
        "effort": policy.effort,
        "safety": policy.safety and dataclasses.asdict(policy.safety),
        "presets": {
            target: [[rule.kind, rule.choice] for rule in rules]
            for target, rules in policy.presets.items()
        },
        "metadata": dict(policy.metadata),
    }


def _hash(arrays: Arrays, salt: str = "") -> str:
    return hashlib.sha256(
        salt.encode() + b"".join(a.tobytes() for a in arrays.values())
    ).hexdigest()


def _weights_name(arrays: Arrays) -> str:
    return f"weights-{_hash(arrays)[:12]}.npz"


def network_digest(network: Network) -> str:
    """Stored policies name pretrained networks by this, so it must never change."""
    names = network.spec.features, network.spec.actions, network.scaling.kind
    return _hash(network.arrays(), json.dumps(names))[:16]


@functools.cache
def _shipped(folder: Path) -> dict[str, Network]:
    """Returns, by digest, this release's networks for the plugin, and those of earlier ones."""
    policies = map(load_policy, sorted(folder.glob("inlining*")))
    return {network_digest(n): n for policy in policies for n in policy.networks if n}


def save_policy(policy: Policy, folder: Path, name_pretrained: bool = False) -> None:
    """Writes the policy into `folder`. A reader finds each file whole, and its own weights.

    With `name_pretrained`, a network that compiler-opt ships is named and not copied.
    """
    ownership.require_ours(folder, "folder", FILES)
    manifest = describe(policy)
    named: dict[str, Any] = {}
    for field in _NETWORKS if name_pretrained else ():
        network = getattr(policy, field)
        if network and (digest := network_digest(network)) in _shipped(PRETRAINED_DIR):
            manifest[field] = {PRETRAINED: _release(), "digest": digest}
            named[field] = None
    if arrays := to_arrays(dataclasses.replace(policy, **named)):
        manifest["weights"] = _weights_name(arrays)
        files.write_arrays(folder / manifest["weights"], arrays)
    rules, listing = policy.rules.named, folder / named_rules.FILE_NAME
    if rules or "tuned_on" in policy.metadata or listing.exists():
        files.write_text(listing, named_rules.format_rules(rules))
    files.write_json(folder / MANIFEST, _FORMAT, _VERSION, manifest)
    for stale in folder.glob(_WEIGHTS):
        # Ours are named after their own hash.
        with contextlib.suppress(FormatError):
            if manifest.get("weights") != stale.name == _weights_name(files.read_arrays(stale)):
                stale.unlink()


def _release() -> str:
    return importlib.metadata.version("compiler-opt")


def load_policy(path: str | Path, problem: str | None = "inlining") -> Policy:
    """Reads a policy's folder, the `root_dir` above one, or the shipped "pretrained".

    "presets" is that one with no networks, unless a folder has the name. A policy for another
    problem than `problem` is refused; None accepts any.
    """
    if str(path) == PRESETS and problem == "inlining" and not Path(path).exists():
        return load_policy(PRETRAINED).without_networks()
    folder = PRETRAINED_DIR / (problem or "inlining") if str(path) == PRETRAINED else Path(path)
    if not (folder / MANIFEST).exists() and (folder / "saved_policy").is_dir():
        folder = folder / "saved_policy"
    if not (folder / MANIFEST).exists():
        raise FormatError(
            f"{path} is not a policy: there is no {MANIFEST} in it. Pass the saved_policy folder "
            f"that training wrote, or {PRETRAINED!r}."
        )
    manifest = files.read_json(folder / MANIFEST, _FORMAT, _VERSION)
    try:
        arrays = {}
        if "weights" in manifest:
            arrays = files.read_arrays(weights := folder / Path(manifest["weights"]).name)
            if _weights_name(arrays) != weights.name:
                raise ValueError("the weights do not have the hash in their name")
        policy = _assemble(manifest, arrays, folder / MANIFEST)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise FormatError(
            f"The policy in {folder} is damaged ({error!r}). Restore it or train it again."
        ) from error
    if problem is not None and policy.spec.problem != problem:
        raise SpecMismatchError(
            f"{path} is a policy for {policy.spec.problem}, and this needs one for {problem}."
        )
    if (listing := folder / named_rules.FILE_NAME).exists():
        return policy.with_rules(without_retired(named_rules.read_rules(listing)))
    return policy


def _assemble(manifest: Mapping[str, Any], arrays: Arrays, source: object) -> Policy:
    manifest = upgrade.manifest(manifest, arrays)

    def hashed(name: str) -> dict[int, bool]:
        if f"{name}_keys" not in arrays:
            return {}
        keys, actions = arrays[f"{name}_keys"], arrays[f"{name}_actions"]
        if (keys.dtype, actions.dtype, actions.ndim) != (np.uint64, bool, 1):
            raise ValueError(f"the {name} rules are of the wrong type")
        return dict(zip(keys.tolist(), actions.tolist(), strict=True))

    def network(field: str) -> Network | None:
        if (entry := manifest[field]) is None:
            return None
        if PRETRAINED not in entry:
            return _network(entry, arrays, _NETWORKS[field])
        if found := _shipped(PRETRAINED_DIR).get(entry["digest"]):
            return found
        raise LaterFormatError(
            f"{source} names the pretrained network {entry['digest']} of compiler-opt "
            f"{entry[PRETRAINED]}, which this release, {_release()}, does not have. Install the "
            f'one that tuned it, or a later one. Or set "{field}" to null there, and tune again.'
        )

    effort = manifest["effort"]
    if not (type(effort) is int and 0 <= effort <= MAX_EFFORT):
        raise ValueError(f"effort is no whole number from 0 to {MAX_EFFORT}")
    named = without_retired(Rule(*fields) for fields in manifest.get("rules", ()))
    presets = {
        str(target): without_retired(Rule(named_rules.EVERY, str(k), str(c)) for k, c in pairs)
        for target, pairs in dict(manifest["presets"]).items()
    }
    return Policy(
        network("network"),
        Rules(hashed("site"), hashed("callee"), named),
        dict(manifest["metadata"]),
        None if manifest["safety"] is None else _safety(**manifest["safety"]),
        network("functions"),
        presets,
        effort,
        network("rewrites"),
        Vocabulary.parse(arrays["ir2vec"].tobytes()) if "ir2vec" in arrays else None,
    )


def _network(shape: Mapping[str, Any], arrays: Arrays, prefix: str) -> Network:
    def numbers(name: str) -> np.ndarray:
        if not np.isfinite(arrays[prefix + name]).all():
            raise ValueError(f"{name} is not finite")
        return arrays[prefix + name].astype(np.float32)

    named = shape["spec"]
    spec = Spec(
        str(named["problem"]), tuple(map(str, named["features"])), tuple(map(str, named["actions"]))
    )
    scaling = Scaling(shape["scaling"], numbers("scaling"))
    if scaling.kind not in typing.get_args(ScalingKind):
        raise ValueError(f"unknown scaling {scaling.kind!r}")
    rows, columns = scaling.table.shape
    if rows != len(spec.features) or not (
        columns > 0 if scaling.kind == "quantile" else columns == 2
    ):
        raise ValueError("the scaling does not fit the features")
    layers = tuple(
        (numbers(f"kernel{index}"), numbers(f"bias{index}")) for index in range(shape["num_layers"])
    )
    width = scaling.width
    for kernel, bias in layers:
        if bias.ndim != 1 or kernel.shape != (width, len(bias)):
            raise ValueError("the layers do not fit together")
        width = len(bias)
    if not layers or width != len(spec.actions):
        raise ValueError("the network does not fit the actions")
    return Network(spec, scaling, layers)


def _safety(max_frame_growth: int, keep_fast: list[str], all_functions: bool) -> Safety:
    if not (type(max_frame_growth) is int and 0 <= max_frame_growth < 2**63):
        raise ValueError("max_frame_growth is no number of bytes")
    if not isinstance(keep_fast, list):
        raise ValueError("keep_fast is no list")
    return Safety(max_frame_growth, tuple(map(str, keep_fast)), bool(all_functions))


def pack_policy(prefix: str, policy: Policy | None) -> dict[str, np.ndarray]:
    """Returns the whole policy as arrays, for a checkpoint."""
    if policy is None:
        return {}
    manifest = {**describe(policy), "rules": list(map(dataclasses.astuple, policy.rules.named))}
    arrays = {**to_arrays(policy), "manifest": np.array(json.dumps(manifest))}
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unpack_policy(prefix: str, state: Arrays) -> Policy | None:
    own = {n.removeprefix(f"{prefix}."): a for n, a in state.items() if n.startswith(f"{prefix}.")}
    return _assemble(json.loads(str(own["manifest"])), own, "A checkpoint") if own else None


def pack_network(prefix: str, network: Network | None) -> dict[str, np.ndarray]:
    return pack_policy(prefix, Policy(network)) if network else {}


def unpack_network(prefix: str, state: Arrays) -> Network | None:
    policy = unpack_policy(prefix, state)
    return policy.network if policy else None
