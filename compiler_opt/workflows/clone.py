"""Learns from a trace: its features' quantiles, and a clone of its decisions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt import traces
from compiler_opt.core.errors import FormatError
from compiler_opt.core.ownership import require_ours
from compiler_opt.export.mlgo_model import write_trained_policy
from compiler_opt.policy.inlining import DEFAULT_FEATURE, PROBLEM
from compiler_opt.policy.ir2vec import read_ir2vec, scalars
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.policy.scaling import Scaling
from compiler_opt.policy.vocabulary import read_vocabulary, write_vocabulary
from compiler_opt.train.cloning import CloningConfig, clone_episodes
from compiler_opt.workflows import outputs, replaced_policy
from compiler_opt.workflows.settings import check, resolved


@dataclasses.dataclass(frozen=True)
class VocabConfig:
    input: Path
    output_dir: Path
    sampling_fraction: float = 1.0
    num_buckets: int = 1000
    seed: int = 0


def generate_vocab(config: VocabConfig) -> tuple[tuple[str, ...], int]:
    """Writes <feature>.buckets. Returns the features, and the number of decisions used."""
    rng = np.random.default_rng(config.seed)
    spec, samples = None, []
    for episode in traces.read_trace(config.input):
        spec = spec or episode.spec
        kept = rng.random(len(episode)) < config.sampling_fraction
        samples.append(episode.observations_for(spec)[kept])
    count = sum(map(len, samples))
    if spec is None or not count:
        raise FormatError(
            f"No decision was read from {config.input}. Trace more modules, or raise "
            "--sampling_fraction."
        )
    require_ours(config.output_dir, "--output_dir", outputs.vocabulary(spec.features))
    scaling = Scaling.fit("quantile", np.concatenate(samples), config.num_buckets)
    write_vocabulary(config.output_dir, spec.features, scaling)
    return spec.features, count


@dataclasses.dataclass(frozen=True)
class CloneConfig:
    """`data_path` is a trace, a folder of them or a wildcard, or several of those."""

    data_path: Path | Sequence[Path]
    root_dir: Path
    vocab_dir: str | None = None
    cloning: CloningConfig = dataclasses.field(default_factory=CloningConfig)
    seed: int = 0


def clone(config: CloneConfig) -> Policy:
    """Writes saved_policy/. The policy's metadata has its `agreement_with_training_trace`."""
    check(config.cloning, {"Cloning": CloningConfig})
    require_ours(config.root_dir, "--root_dir", outputs.TRAINED)
    replaced_policy.check_for_cloning(config.root_dir)
    paths = config.data_path
    paths = [paths] if isinstance(paths, str | Path) else paths
    episodes = [episode for path in paths for episode in traces.read_trace(path)]
    if not episodes:
        trace = ", ".join(map(str, paths))
        raise FormatError(f"{trace} holds no decisions. Trace an optimised build that has calls.")
    # Given the heuristic's answer, a network would learn nothing but to repeat it.
    features = tuple(name for name in episodes[0].spec.features if name != DEFAULT_FEATURE)
    if not (ir2vec := read_ir2vec(config.cloning.ir2vec_vocab_path)):
        features = scalars(features)
    elif set(features).difference(scalars(features)) != set(ir2vec.features):
        raise FormatError(
            "The trace does not have this vocabulary's embeddings. Give generate_default_trace the "
            "same ir2vec_vocab_path."
        )
    scaling = None
    if vocabulary := config.vocab_dir or config.cloning.vocabulary_dir:
        features, scaling = read_vocabulary(Path(vocabulary).expanduser(), features)
    spec = dataclasses.replace(episodes[0].spec, features=features)
    rng = np.random.default_rng(config.seed)
    network, agreement = clone_episodes(episodes, spec, config.cloning, rng, scaling)
    safety = Safety(config.cloning.max_frame_growth, all_functions=config.cloning.all_functions)
    policy = Policy(network, safety=safety if spec.problem == PROBLEM else None, ir2vec=ir2vec)
    policy = policy.with_metadata(
        projects=sorted({episode.task.partition("/")[0] for episode in episodes} - {""}),
        seed=config.seed,
        gin=resolved(config.cloning, {"Cloning": CloningConfig}),
        agreement_with_training_trace=agreement,
    )
    write_trained_policy(policy, config.root_dir)
    return policy
