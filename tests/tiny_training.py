"""One small `train_locally` run, which tests disturb in various ways and compare."""

import functools
import os
import resource
import signal
import subprocess
import sys

import filelock
from inlining_programs import make_corpus, misjudged

from compiler_opt.core import files
from compiler_opt.policy import store

ROUNDS = 6
_BINDINGS = (
    "Counterfactual.hidden=(8,)",
    "Counterfactual.steps_per_round=20",
    "Counterfactual.batch_size=32",
    "FlipSampling.compiles=1",
    "train_eval.validate_every=4",
)


@functools.cache
def corpus(base, toolchain):
    sources = {f"m{n}.c": misjudged(f"m{n}", 3 + n) for n in range(4)}
    return make_corpus(base / "tiny", toolchain, sources).root


def words(data_path, root, *flags):
    return [
        "train_locally",
        f"--data_path={data_path}",
        f"--root_dir={root}",
        f"--num_rounds={ROUNDS}",
        *(f"--gin_bindings={binding}" for binding in _BINDINGS),
        *flags,
    ]


def start(words, tmpdir, max_file_bytes=None):
    """Starts a command in a process group of its own, with all that it prints in `stdout`."""

    def prepare():
        os.setpgid(0, 0)
        # A shell's background jobs inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if max_file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    tmpdir.mkdir(exist_ok=True)
    return subprocess.Popen(
        [sys.executable, "-m", "compiler_opt", *map(str, words)],
        env=os.environ | {"TMPDIR": str(tmpdir)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=prepare,
    )


def read_until(command, text):
    """Returns what the command has printed, up to the first line that holds `text`."""
    said = ""
    while text not in said:
        line = command.stdout.readline()
        assert line, f"The command ended without saying {text!r}:\n{said}"
        said += line
    return said


def weights(root):
    """Returns the saved policy, and the last round's whole state, as bytes."""
    last = max((root / "checkpoints").iterdir())
    arrays = store.to_arrays(store.load_policy(root)) | files.read_arrays(last)
    return {name: array.tobytes() for name, array in arrays.items() if name != "record"}


def undisturbed(base, toolchain):
    """Returns the `weights` of the run with one local worker, which pytest's processes share."""
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "undisturbed"
    folder.mkdir(exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        if not (folder / "run" / "progress.json").exists():
            flags = words(corpus(base, toolchain), folder / "run", "--num_workers=1")
            command = start(flags, folder / "tmp")
            said = command.communicate()[0]
            assert command.returncode == 0, said
    return weights(folder / "run")
