"""SuperSonic's `stoke_rl`, as a Gymnasium environment."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from compiler_opt.core.errors import ConfigError, did_you_mean
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.problems.superopt import embedding, registers
from compiler_opt.problems.superopt.cost import DEFAULT_COST, parse_cost
from compiler_opt.problems.superopt.job import InputFile, split_cflags
from compiler_opt.problems.superopt.program import format_program
from compiler_opt.problems.superopt.proposals import TRANSFORMS, parse_transforms
from compiler_opt.problems.superopt.searchers import OutsideSearch, OwnChain, SearchState
from compiler_opt.problems.superopt.step_log import StepLog
from compiler_opt.problems.superopt.target import DEFAULT_CPU, Target

Observation = dict[str, np.ndarray]
# Every embedding is the logarithm of a sum over the code, and stays far inside this.
_LARGEST_FEATURE = 32.0


@dataclasses.dataclass(frozen=True)
class EnvConfig:
    """The keys of an environment's config; docs/superoptimizer.md explains each."""

    state_function: str = "histogram"
    action_function: str | Sequence[str] = "all"
    reward_function: str | None = None
    sql_path: str | Path | None = None
    target: str | None = None
    timeout: float = 60.0
    input: str | Path | None = None
    function: str | None = None
    def_in: str | None = None
    live_out: str | None = None
    cpu: str = DEFAULT_CPU
    cflags: str = "-O0"
    clang_path: str | None = None
    proposals_per_step: int = 200
    max_steps: int = 128

    def __post_init__(self) -> None:
        for name in ("timeout", "proposals_per_step", "max_steps"):
            value = getattr(self, name)
            if not isinstance(value, int | float if name == "timeout" else int) or not value > 0:
                raise ConfigError(f"{name} must be a positive number, not {value!r}.")

    @classmethod
    def from_mapping(cls, config: Mapping[str, Any]) -> EnvConfig:
        known = [field.name for field in dataclasses.fields(cls)]
        for key in config.keys() - set(known):
            raise ConfigError(
                f"The environment has no config key {key!r}.{did_you_mean(key, known)} "
                f"The keys are: {', '.join(known)}."
            )
        return cls(**config)


class StokeEnv(gymnasium.Env[Observation, int]):
    """An action picks the transform for a batch of proposals, and the reward is the fall in cost.

    The search is ours, on the config's `input`; or, given a `target` address, an outside one.
    """

    def __init__(
        self,
        env_config: Mapping[str, Any] | EnvConfig,
        *,
        loaded: tuple[Toolchain, Target] | None = None,
    ) -> None:
        """`loaded` stands in for `input`, for callers that make many environments."""
        given = env_config
        self.config = config = (
            given if isinstance(given, EnvConfig) else EnvConfig.from_mapping(given)
        )
        self.action_space = spaces.Discrete(len(TRANSFORMS))
        self.observation_space = spaces.Dict(
            obs=spaces.Box(-_LARGEST_FEATURE, _LARGEST_FEATURE, (embedding.SIZE,), np.float32),
            action_mask=spaces.Box(0, 1, (len(TRANSFORMS),), np.float32),
        )
        self._embed = embedding.embedding_named(config.state_function)
        transforms = parse_transforms(config.action_function)
        self._allowed = np.isin(TRANSFORMS, transforms)
        if bool(config.target) == bool(config.input or loaded):
            raise ConfigError(
                "Give the environment either `input`, a file for our own search, or `target`, an "
                "address at which to wait for an outside one."
            )
        default_cost = "correctness" if config.target else DEFAULT_COST
        cost = parse_cost(config.reward_function or default_cost, "reward_function")
        self._log = StepLog(Path(config.sql_path)) if config.sql_path else None
        self.search: OwnChain | OutsideSearch
        if config.target:
            self.search = OutsideSearch(config.target, cost, config.timeout)
        else:
            self.search = OwnChain(*(loaded or _load(config)), cost, transforms)
        self._report: SearchState | None = None
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._report, self._steps = self.search.reset(self.np_random), 0
        return self._observe(), self._info()

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """An action that the mask rules out changes nothing, and uses up a step."""
        before = self._current()
        if not self.action_space.contains(action):
            raise ValueError(f"An action is a whole number from 0 to 8, not {action!r}.")
        after: SearchState | None = before
        if self._mask()[action]:
            after = self.search.step(int(action), self.config.proposals_per_step)
        self._report = after or before
        self._steps += 1
        reward = float(before.cost - self._report.cost)
        if self._log:
            self._log.add(self._report.text(), reward)
        truncated = after is None or self._steps >= self.config.max_steps
        return self._observe(), reward, not self._mask().any(), truncated, self._info()

    def get_state(self) -> Any:
        """Returns a value that `set_state` takes any number of times. It can be pickled."""
        self._current()
        return self._own_chain().snapshot(), self._steps

    def set_state(self, state: Any) -> Observation:
        """From here, the same actions give the same steps as they did from `get_state`."""
        self._report, self._steps = self._own_chain().resume(state[0]), state[1]
        return self._observe()

    def best_code(self) -> str:
        """Returns the episode's cheapest program that passed every test case. It is not proved."""
        return format_program(self._own_chain().best())

    def close(self) -> None:
        self.search.close()
        if self._log:
            self._log.close()

    def _own_chain(self) -> OwnChain:
        if not isinstance(self.search, OwnChain):
            raise ConfigError(
                "An outside search cannot be rewound or inspected: the protocol has no call for "
                "it. Use `input` in place of `target`."
            )
        return self.search

    def _current(self) -> SearchState:
        if self._report is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._report

    def _mask(self) -> np.ndarray:
        return self._current().possible & self._allowed

    def _observe(self) -> Observation:
        mask = self._mask().astype(np.float32)
        return {"obs": self._embed(self._current().code), "action_mask": mask}

    def _info(self) -> dict[str, Any]:
        best = {"best_cost": self.search.best_cost} if isinstance(self.search, OwnChain) else {}
        return {"cost": self._current().cost, **best}


def _load(config: EnvConfig) -> tuple[Toolchain, Target]:
    toolchain = find_toolchain(config.clang_path)
    source = InputFile(toolchain, Path(config.input or ""), config.cpu, split_cflags(config.cflags))
    def_in, live_out = map(registers.parse_optional, (config.def_in, config.live_out))
    return toolchain, source.job(config.function, def_in, live_out).target
