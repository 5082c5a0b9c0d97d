"""Converts episodes to and from MLGO's traces: TFRecord files of SequenceExamples.

The feature lists are upstream's. What upstream leaves out, such as the task and the sizes, goes in
the context, which its readers ignore. LLVM's training logs are read as traces too.
"""

from __future__ import annotations

import glob
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from compiler_opt.core import files
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import FormatError
from compiler_opt.core.savings import final_reward
from compiler_opt.core.spec import Spec
from compiler_opt.policy.inlining import PROBLEM, inlining_spec
from compiler_opt.policy.lite import LOGITS
from compiler_opt.problems.inlining import training_log

_VERSION = 1
_REWARD = "reward"
_MASK = "action_mask"
_REWARDED = "reward_is_known"
# What upstream's traces and logs hold beside the features.
_NOT_FEATURES = {f"{PROBLEM}_decision", _REWARD, LOGITS, "delta_size", "model_id", "model_selector"}


def _decision_name(problem: str) -> str:
    return f"{problem}_decision"


def to_sequence_example(episode: Episode) -> Any:
    """Steps with no reward of their own get the whole episode's, as upstream's do."""
    example = tf.train.SequenceExample()
    context = example.context.feature
    context["format_version"].int64_list.value.append(_VERSION)
    context["has_step_rewards"].int64_list.value.append(episode.rewards is not None)
    spec = episode.spec
    # Costs are text because a float list would round them to 24 bits.
    costs = [repr(float(c)) for c in (episode.cost, episode.baseline_cost) if c is not None]
    texts = {
        "task": [episode.task],
        "problem": [spec.problem],
        "features": spec.features,
        "actions": spec.actions,
        "costs": costs,
        "initial_cost": [] if episode.initial_cost is None else [repr(float(episode.initial_cost))],
        "observation_type": [episode.observations.dtype.name],
    }
    for name, values in texts.items():
        context[name].bytes_list.value.extend(v.encode("utf-8", "surrogateescape") for v in values)

    rewards = episode.rewards
    if rewards is None:
        baseline = episode.cost if episode.baseline_cost is None else episode.baseline_cost
        rewards = np.full(len(episode), final_reward(cost=episode.cost, baseline=baseline))
    columns = dict(zip(spec.features, episode.observations.T, strict=True))
    columns |= {_decision_name(spec.problem): episode.actions, _REWARD: rewards}
    optional = {LOGITS: episode.logits, _MASK: episode.masks, _REWARDED: episode.rewarded}
    columns |= {name: column for name, column in optional.items() if column is not None}
    for name, column in columns.items():
        steps = example.feature_lists.feature_list[name].feature
        kind = "float_list" if column.dtype.kind == "f" else "int64_list"
        column = column.astype(np.int64) if column.dtype == bool else column
        for values in (column[:, None] if column.ndim == 1 else column).tolist():
            getattr(steps.add(), kind).value.extend(values)
    return example


def from_sequence_example(example: Any) -> Episode:
    """Reads one of ours or one of upstream's. Upstream's hold no sizes, so their cost is NaN."""
    context, lists = example.context.feature, example.feature_lists.feature_list

    def texts(name: str) -> tuple[str, ...]:
        return tuple(v.decode("utf-8", "surrogateescape") for v in context[name].bytes_list.value)

    def column(name: str, dtype: Any, width: int = 1) -> np.ndarray:
        if name not in lists:
            raise ValueError(f"no feature list {name!r}")
        rows = [
            step.int64_list.value[:] or step.float_list.value[:] for step in lists[name].feature
        ]
        if len(rows) != len(lists[_decision_name(spec.problem)].feature):
            raise ValueError("the feature lists differ in length")
        return np.array(rows, dtype).reshape(len(rows), width)

    if "format_version" in context:
        files.require_version("The trace", context["format_version"].int64_list.value[0], _VERSION)
        spec = Spec(texts("problem")[0], texts("features"), texts("actions"))
        task, dtype, costs = texts("task")[0], texts("observation_type")[0], texts("costs")
        has_rewards = bool(context["has_step_rewards"].int64_list.value[0])
    else:
        # No stock clang offers anything but single integers.
        single = {
            n for n in lists if all(len(s.int64_list.value) == 1 for s in lists[n].feature[:1])
        }
        spec = inlining_spec(sorted(single - _NOT_FEATURES))
        task, dtype, costs, has_rewards = "", "int64", ("nan",), _REWARD in lists
    actions = column(_decision_name(spec.problem), np.int64)[:, 0]
    observations = np.concatenate([column(name, dtype) for name in spec.features], axis=1)
    num_actions = len(spec.actions)
    return Episode(
        task,
        spec,
        observations,
        actions,
        float(costs[0]),
        float(costs[1]) if len(costs) > 1 else None,
        column(LOGITS, np.float32, num_actions) if LOGITS in lists else None,
        column(_REWARD, np.float32)[:, 0] if has_rewards else None,
        column(_MASK, bool, num_actions) if _MASK in lists else None,
        column(_REWARDED, bool)[:, 0] if _REWARDED in lists else None,
        next(map(float, texts("initial_cost")), None),
    )


def _from_training_log(path: Path) -> Iterator[Episode]:
    with path.open("rb") as stream:
        for _, columns, scores in training_log.read_training_log(stream):
            if _decision_name(PROBLEM) not in columns:
                raise ValueError(f"no tensor {_decision_name(PROBLEM)!r}")
            single = {n for n, c in columns.items() if c.shape[1] == 1 and c.dtype.kind in "iu"}
            spec = inlining_spec(sorted(single - _NOT_FEATURES))
            yield Episode(
                "",
                spec,
                np.concatenate([columns[name].astype(np.int64) for name in spec.features], axis=1),
                columns[_decision_name(PROBLEM)][:, 0].astype(np.int64),
                math.nan,
                logits=columns.get(LOGITS),
                rewards=scores,
            )


def _from_records(path: Path) -> Iterator[Episode]:
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        example = tf.train.SequenceExample.FromString(record)
        # Upstream writes an empty one for a module with no decisions.
        if example.ByteSize():
            yield from_sequence_example(example)


def write_trace(path: Path, episodes: Iterable[Episode]) -> None:
    with files.replacing(path) as partial:
        try:
            with tf.io.TFRecordWriter(str(partial)) as writer:
                for episode in episodes:
                    writer.write(to_sequence_example(episode).SerializeToString(deterministic=True))
        except tf.errors.OpError as error:
            raise OSError(f"Cannot write {path}: {error.message}") from error


def read_trace(pattern: str | Path) -> Iterator[Episode]:
    """Reads a trace or a training log, each file in a folder, or each that matches a wildcard."""
    path = Path(pattern)
    if path.is_dir():
        paths = sorted(p for p in path.iterdir() if p.is_file() and not p.name.startswith("."))
    else:
        paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(pattern))))
    if not paths:
        raise FormatError(f"There is no trace at {pattern}. Make one with generate_default_trace.")
    for path in paths:
        with path.open("rb") as stream:
            is_log = training_log.is_training_log(stream.read(8))
        try:
            for episode in _from_training_log(path) if is_log else _from_records(path):
                if not np.isin(episode.actions, range(len(episode.spec.actions))).all():
                    raise ValueError("a decision is out of range")
                yield episode
        except (tf.errors.OpError, DecodeError, ValueError, IndexError, TypeError) as error:
            cause = "a record is corrupt" if isinstance(error, tf.errors.OpError) else error
            raise FormatError(
                f"{path} is damaged or is not a trace ({cause}). "
                "Make it again with generate_default_trace."
            ) from error
