"""Dispatches `compiler-opt COMMAND`, and turns errors into messages.

A command is a module of this package, named after it, with a docstring, its flags, and
`run(arguments)`, which gets the words that are not flags. Only the one that runs is imported.
"""

from __future__ import annotations

import gc
import importlib
import importlib.metadata
import logging
import math
import os
import select
import signal
import sys
from types import FrameType, ModuleType

from absl import flags

from compiler_opt.core import lifetime
from compiler_opt.core.errors import NO_ROOM, CompilerOptError, ConfigError, did_you_mean

COMMANDS = {
    "shrink": "Run a build, and make its binary smaller.",
    "demo": "Run everything on a few real projects.",
    "doctor": "Say what works on this machine, and how to get the rest.",
    "extract_corpus": "Capture a build's modules as a corpus.",
    "train_locally": "Train a policy.",
    "tune": "Search one project's own decisions against its linked size.",
    "evaluate": "Measure a policy's object and linked size against the baseline.",
    "export_policy": "Write a policy in a form that a compiler takes.",
    "explain": "Show what a policy has learned, and what its departures from LLVM save.",
    "train_ir2native": "Fit IR2Native, which estimates native size from IR.",
    "compare_rewards": "Compare rewards and learners at equal CPU time.",
    "generate_default_trace": "Log the compiler's decisions as SequenceExamples.",
    "generate_vocab": "Compute each feature's quantiles from a trace.",
    "train_bc": "Clone the decisions in a trace.",
    "order_passes": "Search for the order of LLVM's passes that makes code smallest.",
    "superoptimize": "Find a cheaper x86-64 sequence, and prove it equal.",
    "serve_superopt": "Pick transforms for an outside superoptimizer, over gRPC.",
    "extract_ir": "ml-compiler-opt's name for extract_corpus.",
    "make_corpus": "Make a corpus of the .bc files in a folder.",
    "combine_training_corpus": "Describe the corpora in a folder as one.",
}

HOW_TO_GET_TENSORFLOW = (
    "It comes with compiler-opt on Python 3.10 and 3.11 only, so install compiler-opt in an "
    "environment of one, such as `python3.11 -m venv` or `uv venv --python 3.11` makes. "
    "Corpora and policies carry over, and shrink, tune and evaluate work without it."
)

_TENSORFLOW = ("tensorflow", "tensorflow_probability", "tf_agents")
_HELP = {"-h", "--help", "-help", "--helpfull", "--helpshort"}
_INPUTS = ("data_path", "input", "input_dir")


def main(*command: str) -> None:
    try:
        status = dispatch([*command, *sys.argv[1:]])
        sys.stdout.flush()
    except BrokenPipeError:
        # Whoever read the output, such as `head`, has had enough. Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    # Python would otherwise search all of TensorFlow's objects for garbage as it ends.
    gc.freeze()
    sys.exit(status)


def dispatch(words: list[str]) -> int:
    """Runs one command and returns its exit status. Flags are global, so call it once."""
    if not words or words[0] in _HELP | {"help"}:
        print(_usage())
        return 0 if words else 2
    if words[0] == "--version":
        print(f"compiler-opt {importlib.metadata.version('compiler-opt')}")
        return 0
    _prepare_process()
    try:
        lifetime.guard_process()
        _run(words[0], words[1:])
    except CompilerOptError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except ModuleNotFoundError as error:
        if error.name not in _TENSORFLOW:
            raise
        print(
            f"error: This use of {words[0]} needs TensorFlow, and {error.name} is not installed. "
            + HOW_TO_GET_TENSORFLOW,
            file=sys.stderr,
        )
        return 1
    except OSError as error:
        if isinstance(error, BrokenPipeError) and _has_no_reader(sys.stdout.fileno()):
            raise
        full = error.errno in NO_ROOM
        remedy = "Free some space and run again." if full else "Check the path and its permissions."
        print(f"error: {error}. {remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def _has_no_reader(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLERR)
    return bool(poll.poll(0))


def _usage() -> str:
    rows = "\n".join(f"  {name:<25}{summary}" for name, summary in COMMANDS.items())
    return f"usage: compiler-opt COMMAND [flags]\n\n{rows}\n\nEach command takes --help."


def _run(name: str, words: list[str]) -> None:
    if name not in COMMANDS:
        raise ConfigError(
            f"There is no command {name!r}.{did_you_mean(name, COMMANDS)} "
            "`compiler-opt --help` lists them."
        )
    command = importlib.import_module(f"compiler_opt.cli.{name}")
    own_words = words[: words.index("--")] if "--" in words else words
    if _HELP.intersection(own_words):
        print(_command_help(name, command))
        return
    try:
        arguments = flags.FLAGS([name, *words])[1:]
    except flags.Error as error:
        raise ConfigError(f"{error}\nSee `compiler-opt {name} --help`.") from error
    if arguments and not getattr(command, "TAKES_ARGUMENTS", False):
        raise ConfigError(
            f"{name} takes only flags, and got {arguments[0]!r}. See `compiler-opt {name} --help`."
        )
    _check_flags()
    command.run(arguments)


def _check_flags() -> None:
    """Catches what absl lets through: NaN is within any bounds, and the last of a flag wins."""
    for name in flags.FLAGS:
        flag = flags.FLAGS[name]
        if isinstance(flag.value, float) and math.isnan(flag.value):
            raise ConfigError(f"--{name} is not a number. {flag.help}")
        if name in _INPUTS and flag.present > 1 and not isinstance(flag.value, list):
            logging.getLogger(__name__).warning("Only the last --%s is used: %s", name, flag.value)


def _command_help(name: str, command: ModuleType) -> str:
    ours = [m for m in flags.FLAGS.flags_by_module_dict() if m.startswith("compiler_opt")]
    # module_help starts with a line that names the module.
    parts = [flags.FLAGS.module_help(module).strip().partition("\n")[2] for module in ours]
    return "\n".join([f"usage: compiler-opt {name} [flags]\n", command.__doc__ or "", "", *parts])


def _prepare_process() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The cores are for compilers; our matrices are too small to gain from threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # tf-agents imports the old Gym, which prints an upgrade notice if it can find this module.
    sys.modules.setdefault("gym_notices", None)  # type: ignore[arg-type]
    # By default, a fifth of the time that imports take goes on collections that find nothing.
    gc.set_threshold(20_000)
    logger = logging.getLogger("compiler_opt")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    signal.signal(signal.SIGTERM, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt
