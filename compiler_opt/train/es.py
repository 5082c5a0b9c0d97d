"""Evolution strategies (Salimans et al., 2017), which need only each episode's final cost.

A direction in the weights is tried both ways on one task. The two costs are each other's
baseline, so tasks of any size can be mixed and the heuristic's cost is never needed.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.core.savings import final_reward
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.rollout import PairedEpisodes, PairedRollout, roll_out_pair
from compiler_opt.train import learner
from compiler_opt.train.cloning import CloningConfig, clone_episodes
from compiler_opt.train.learner import Learner, Setting, Work
from compiler_opt.train.warm_start import starting_network, with_exploration

# Lets a weight that starts at zero move too.
_LEAST_SCALE = 1e-3


@dataclasses.dataclass(frozen=True)
class EsConfig:
    """See gin_configs/inlining/es.gin for what each field means."""

    hidden: Sequence[int] = ()
    clone_heuristic_steps: int = 1000
    exploration: float = 0.1
    directions_per_round: int = 8
    noise: float = 0.05
    learning_rate: float = 0.05
    relative_noise: bool = False

    def create(self, setting: Setting) -> EsLearner:
        return EsLearner(self, setting)


def signed_ranks(values: np.ndarray) -> np.ndarray:
    """Keeps each value's sign, and replaces its size by the share of non-zero ones no larger."""
    sizes = np.sort(np.abs(values[values != 0]))
    return np.sign(values) * np.searchsorted(sizes, np.abs(values), "right") / max(len(sizes), 1)


def _weights(network: Network) -> np.ndarray:
    return np.concatenate([array.ravel() for layer in network.layers for array in layer])


def _moved(network: Network, step: np.ndarray) -> Network:
    arrays, start = [], 0
    for array in (array for layer in network.layers for array in layer):
        arrays.append(array + step[start : start + array.size].reshape(array.shape).astype("f4"))
        start += array.size
    return dataclasses.replace(network, layers=tuple(zip(arrays[::2], arrays[1::2], strict=True)))


class EsLearner(Learner):
    def __init__(self, config: EsConfig, setting: Setting) -> None:
        self._config = config
        self._setting = setting
        self._network = starting_network(setting.start_network, "Es", config.hidden)
        self._scales = self._scales_of(self._network)
        if self._network is None and not config.clone_heuristic_steps:
            spec = setting.problem.spec
            scaling = Scaling.identity(len(spec.features), "log")
            self._network = Network.initial(spec, scaling, config.hidden, setting.seed)

    def policy(self) -> Policy | None:
        return self._setting.policy_of(self._network)

    def _scales_of(self, start: Network | None) -> np.ndarray:
        """They stay fixed, as a round is proposed before the last one has moved the weights."""
        if start is None or not self._config.relative_noise:
            return np.ones(1)
        return np.maximum(np.abs(_weights(start)), _LEAST_SCALE)

    def _direction(self, network: Network, round_index: int, number: int) -> np.ndarray:
        rng = self._setting.rng(round_index, 2, number)
        return self._scales * rng.standard_normal(_weights(network).size)

    def propose(self, round_index: int, policy: Policy | None) -> Work:
        setting, count = self._setting, self._config.directions_per_round
        if policy is None or (network := policy.network) is None:
            return learner.sample_rollouts(setting, round_index, None, 2 * count, {})
        tasks = learner.sample_tasks(setting, count, setting.rng(round_index, 0))
        jobs = []
        for number, task in enumerate(tasks):
            step = self._config.noise * self._direction(network, round_index, number)
            plus, minus = (
                dataclasses.replace(policy, network=_moved(network, s)) for s in (step, -step)
            )
            jobs.append(PairedRollout(setting.problem, task, (plus, minus), number))
        return Work(roll_out_pair, jobs, [task.label for task in tasks])

    def learn(
        self, round_index: int, results: Sequence[PairedEpisodes | list[Episode]]
    ) -> Mapping[str, float]:
        pairs = [result for result in results if isinstance(result, PairedEpisodes)]
        runs = [result for result in results if isinstance(result, list)]
        runs += [side for pair in pairs for side in pair.episodes]
        episodes, metrics = learner.gather_episodes(self._setting, round_index, runs)
        config = self._config
        if self._network is None and episodes:
            cloning = CloningConfig(config.hidden, "log", config.clone_heuristic_steps)
            clone, metrics["agreement"] = clone_episodes(
                episodes, self._setting.problem.spec, cloning, self._setting.rng(round_index, 1)
            )
            self._network = with_exploration(clone, episodes, config.exploration)
            self._scales = self._scales_of(self._network)
        elif self._network is not None and pairs:
            costs = [[sum(e.cost for e in side) for side in pair.episodes] for pair in pairs]
            gains = np.array([final_reward(cost=plus, baseline=minus) for plus, minus in costs])
            directions = [self._direction(self._network, round_index, d.number) for d in pairs]
            gradient = signed_ranks(gains) @ np.array(directions) / len(pairs)
            self._network = _moved(self._network, config.learning_rate * gradient)
            metrics["tied_directions"] = float(np.mean(gains == 0))
        return metrics

    def state(self) -> dict[str, np.ndarray]:
        return {**store.pack_network("policy", self._network), "scales": self._scales}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._network = store.unpack_network("policy", state)
        # A run that began with no scales goes on as it began.
        self._scales = state.get("scales", np.ones(1))
