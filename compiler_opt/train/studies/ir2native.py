"""IR2Native: estimates a function's native size from its IR, and so each decision's reward."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.compiler.protocol import Log
from compiler_opt.core import files
from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy

FILE_NAME = "estimator.npz"
_FORMAT = "compiler-opt estimator"
_VERSION = 2
_RETRAIN = "Run train_ir2native on this corpus, with this compiler."


def estimator_spec(features: Sequence[str]) -> Spec:
    return Spec("ir2native", tuple(features), ("bytes",))


@dataclasses.dataclass(frozen=True, eq=False)
class Estimator:
    """A network whose one output is a function's bytes, and the compiler that it imitates.

    Attributes:
      architectures: The first parts of the target triples that it was trained on.
    """

    network: Network
    llvm_major: int
    architectures: tuple[str, ...]
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def checksum(self) -> str:
        arrays = self.network.arrays().values()
        return f"{zlib.crc32(b''.join(array.tobytes() for array in arrays)):08x}"

    def sizes(self, names: Sequence[str], counts: np.ndarray) -> np.ndarray:
        """Returns the bytes of each row of `counts`, whose columns are `names`."""
        if not len(counts):
            return np.zeros(0)
        try:
            columns = self.network.spec.columns_in(names, "", "")
        except SpecMismatchError:
            missing = next(name for name in self.network.spec.features if name not in names)
            raise SpecMismatchError(
                f"The estimator needs feature {missing!r}, which the plugin for this compiler "
                f"does not provide. {_RETRAIN}"
            ) from None
        estimates = self.network.logits(counts[:, columns])[:, 0].astype(np.float64)
        # The body of an available_externally function is never emitted.
        return np.where(counts[:, names.index("is_external_copy")], 0, estimates)

    def rewards(self, log: Log) -> tuple[np.ndarray, float]:
        """Returns the bytes that each decision saves, and the module's size before the first.

        As in LLVM, that is the caller and callee before it less the same just after. So keeping a
        call earns nothing, and a callee's own bytes go to the decision that takes its last use.
        """
        counts, inlinings = log.estimator, log.estimator.inlinings
        # Row -1 stands for no function.
        sizes = np.append(self.sizes(counts.names, counts.rows), 0)
        rewards = np.zeros(len(log.decisions), np.float32)
        rewards[inlinings["decision"]] = (
            sizes[inlinings["before"]] + sizes[inlinings["removed"]] - sizes[inlinings["after"]]
        )
        return rewards, float(sizes[counts.first["row"]].sum())

    def check(self, toolchain: Toolchain, targets: Sequence[str], name: str) -> None:
        """Raises unless it was trained on this major version of LLVM, and for these targets."""
        if self.llvm_major != toolchain.major:
            raise SpecMismatchError(
                f"The estimator {name} was trained with LLVM {self.llvm_major}, and the compiler "
                f"is clang {toolchain.version}. {_RETRAIN}"
            )
        if others := sorted(set(architectures_of(targets)) - set(self.architectures)):
            raise SpecMismatchError(
                f"The estimator {name} knows sizes on {', '.join(self.architectures)}, and the "
                f"corpus is for {others[0]}. {_RETRAIN}"
            )


def architectures_of(targets: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({target.partition("-")[0] for target in targets}))


def save_estimator(estimator: Estimator, folder: Path) -> None:
    policy = Policy(estimator.network, metadata=estimator.metadata).with_metadata(
        llvm_major=estimator.llvm_major, architectures=estimator.architectures
    )
    header = {"format": np.array(_FORMAT), "format_version": np.array(_VERSION)}
    files.write_arrays(folder / FILE_NAME, header | store.pack_policy("network", policy))


def load_estimator(path: str | Path) -> Estimator:
    """Reads estimator.npz, or the one in a folder."""
    file = Path(path).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    if not file.is_file():
        raise FormatError(
            f"There is no estimator at {path}. Make one with train_ir2native, and pass its "
            "--root_dir."
        )
    arrays = files.read_arrays(file)
    if str(arrays.get("format")) != _FORMAT:
        raise FormatError(f"{file} is not an estimator. Pass the --root_dir of train_ir2native.")
    try:
        files.require_version(file, int(arrays["format_version"]), _VERSION)
        policy = store.unpack_policy("network", arrays)
        if policy is None or policy.network is None:
            raise ValueError("it holds no network")
        facts = policy.metadata
        major, architectures = int(facts["llvm_major"]), tuple(facts["architectures"])
        return Estimator(policy.network, major, architectures, facts)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise FormatError(f"{file} is damaged ({error!r}). {_RETRAIN}") from error
