"""What the commands write in the folders that users name, and how each file is known for ours."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from compiler_opt.core import files, run_folder
from compiler_opt.core.errors import FormatError
from compiler_opt.core.ownership import Outputs, Recogniser, beside, head, json_of, matching, under
from compiler_opt.corpus import claims
from compiler_opt.evaluation import rendering, stored_link
from compiler_opt.policy import ir2vec, lite, store
from compiler_opt.rust import wrapper
from compiler_opt.search import measurements
from compiler_opt.train.studies import ir2native

SAVED_POLICY = "saved_policy"
PREVIOUS_RULES = "previous-rules.txt"
RUST_LINK = "shrink/rust"

_WHOLE_FILE = 1 << 28
# Pages that were written before there was a mark have the same icon and the same ink.
_PAGE = re.escape(rendering.MARK.encode()) + rb'|<link rel="icon" href="data:,">.{,400}#1f2933'
_RULES = matching(rb"\A# compiler-opt rules")
_is_record = matching(rb"\A/[^\0]*\0")


def _both(first: Recogniser, second: Recogniser) -> Recogniser:
    return lambda path: first(path) and second(path)


def _is_recorded_command(path: Path) -> bool:
    """The recorder names a command's file at random, and numbers its response files."""
    if re.fullmatch(r"began\.stamp|[A-Za-z0-9]{10}\.deleted(\.kept)?", path.name):
        return True
    named = re.fullmatch(r"([A-Za-z0-9]{10})(\.\d+)?", path.name)
    return bool(named and (path.with_name(named[1]).exists() if named[2] else _is_record(path)))


def _is_vocabulary(path: Path) -> bool:
    lines = head(path, _WHOLE_FILE).decode("latin-1").splitlines()
    try:
        return bool(lines) and all(f"{float(line):.9g}" == line for line in lines)
    except ValueError:
        return False


RESULTS: Outputs = {"results.json": json_of("compiler-opt [a-z ]+")}
REPORT: Outputs = {**RESULTS, "report.html": matching(_PAGE, _WHOLE_FILE)}
PLUGIN: Outputs = {"policy.so": matching(rb"\A\x7fELF.*compiler-opt policy", _WHOLE_FILE)}
DEPLOYMENT: Outputs = {**PLUGIN, "policy.cmake": matching(rb"\A#[^\n]* compiler-opt policy")}
LINK: Outputs = {stored_link.FILE: json_of("compiler-opt link")}
MEASUREMENTS: Outputs = {measurements.FILE_NAME: matching(rb"\APK.{28}version\.npy")}

TUNING: Outputs = {
    **run_folder.FILES,
    **REPORT,
    **MEASUREMENTS,
    **under(SAVED_POLICY, store.FILES),
    PREVIOUS_RULES: _RULES,
}
SHRINKING: Outputs = {
    **TUNING,
    **DEPLOYMENT,
    **under("corpus", {**claims.FILES, **LINK}),
    "shrink/build.json": json_of("compiler-opt recorded build"),
    "shrink/state.json": json_of("compiler-opt shrink state"),
    f"shrink/{PREVIOUS_RULES}": _RULES,
    "shrink/commands/*": _is_recorded_command,
}
SHRINKING_RUST: Outputs = {
    wrapper.FILE: wrapper.is_ours,
    f"shrink/{wrapper.FILE}": wrapper.is_ours,
    f"{RUST_LINK}/*": beside(f"../{wrapper.FILE}", wrapper.is_ours),
}


def _model(pattern: str) -> Recogniser:
    """TensorFlow's files have no mark, so the policy.json beside them speaks for them."""
    return beside("../" * pattern.count("/") + store.MANIFEST, store.is_manifest)


_MODEL_FILES = (
    *("saved_model.pb", "fingerprint.pb", "policy_specs.pbtxt", lite.MODEL, lite.OUTPUT_SPEC),
    *("variables/variables.index", "variables/variables.data-*", "vocab/*.buckets"),
)
EMBEDDINGS: Outputs = {ir2vec.FILE_NAME: _both(matching(rb'\A\{"Arguments": '), _model(""))}
SAVED_MODEL: Outputs = {**store.FILES, **{name: _model(name) for name in _MODEL_FILES}}
COMPILED_MODEL: Outputs = {"InlinerSizeModel.[ho]": matching(rb"(?i)xla[^\n\0]*InlinerSizeModel")}
EMITC_MODEL: Outputs = {"model.inc": matching(rb"\A// An inlining model that compiler-opt")}
TRAINED: Outputs = {**under(SAVED_POLICY, SAVED_MODEL), **under(lite.COLLECT_POLICY, SAVED_MODEL)}
TRAINING: Outputs = {**TRAINED, **MEASUREMENTS, "progress.json": json_of("compiler-opt progress")}
ESTIMATION: Outputs = {
    **REPORT,
    ir2native.FILE_NAME: matching(re.escape("compiler-opt estimator".encode("utf-32-le"))),
}
STUDY: Outputs = {
    **ESTIMATION,
    "curves.svg": _both(matching(b"<svg"), beside("run.json", run_folder.is_manifest)),
    "runs/*/seed-*/checkpoints/round-*.npz": beside("../../../../run.json", run_folder.is_manifest),
    **under(f"runs/*/seed-*/{SAVED_POLICY}", store.FILES),
}

# A record of ours begins with its context, which has a version.
is_trace = matching(rb"\A.{4}\0{4}.*\n\x0eformat_version\x12")
is_size_table = matching(rb"\A([^\n]*,default,-?\d+,-?\d+\n)+\Z", _WHOLE_FILE)
is_key_list = matching(rb"\A(default\n)+\Z", _WHOLE_FILE)
TRACES: Outputs = {f"{folder}round-[0-9]*.tfrecord": is_trace for folder in ("", "functions/")}


def vocabulary(features: Iterable[str]) -> Outputs:
    return {f"{glob.escape(name)}.buckets": _is_vocabulary for name in features}


def _is_rewrite(path: Path) -> bool:
    """results.json has its hash, or from an earlier release at least its function's name."""
    with contextlib.suppress(FormatError, KeyError):
        results = files.read_json(path.with_name("results.json"), *_SUPEROPTIMIZED)
        content = head(path, _WHOLE_FILE)
        if "rewrite_sha256" in results:
            return results["rewrite_sha256"] == hashlib.sha256(content).hexdigest()
        return f"{results['function']}:".encode() in content
    return False


_SUPEROPTIMIZED = ("compiler-opt superoptimizer results", 1)
REWRITING: Outputs = {**RESULTS, "rewrite.s": _is_rewrite}

_is_script = matching(rb"\Aset -e\n.* -o '?/[^\n]*/output\.o")
_has_script = beside("commands.sh", _is_script)
_is_bitcode = _both(matching(rb"\A(BC\xc0\xde|\xde\xc0\x17\x0b)"), _has_script)
# The script writes the last two.
ORDERED_MODULE: Outputs = {
    "commands.sh": _is_script,
    "pipeline.txt": _both(matching(rb"\A\S*\n\Z"), _has_script),
    "output.o": _has_script,
    "inlined.bc": _is_bitcode,
    "optimised.bc": _is_bitcode,
}
ORDERED_SOURCE: Outputs = {**ORDERED_MODULE, "input.bc": _is_bitcode}
