"""Describes the public names and the flags of whichever compiler_opt is imported.

As a script, prints every command's flags as JSON.
"""

import contextlib
import importlib
import inspect
import io
import json
import multiprocessing
import re

# What the manual calls public, and the records that those names take and return.
PUBLIC = {
    "core.errors": "CompilerOptError",
    "core.episode": "Episode Episode.__len__",
    "core.executor": "Failure",
    "llvm.toolchain": "find_toolchain",
    "corpus.extract": "extract_database",
    "corpus.corpus": "load_corpora Corpus Module",
    "policy.store": "load_policy save_policy",
    "problems.inlining.runner": "CompilationRunner.create CompilationRunner.compile "
    "CompilationRunner.baseline",
    "traces": "read_trace write_trace to_sequence_example from_sequence_example",
    "evaluation.sizes": "Builder Builder.baselines Builder.under",
    "evaluation.link_command": "LinkCommand.parse",
    "export.plugin": "export_plugin",
    "export.mlgo_model": "write_mlgo_model",
    "export.aot": "compile_ahead_of_time",
    "executors.dask_executor": "DaskConfig Tls DaskExecutor DaskExecutor.map DaskExecutor.close",
    "executors.local": "LocalExecutor LocalExecutor.map LocalExecutor.close",
    "executors.inline": "InlineExecutor InlineExecutor.map InlineExecutor.close",
    "problems.pass_order.env": "PassOrderEnv PassOrderEnv.reset PassOrderEnv.step "
    "PassOrderEnv.pipeline PassOrderEnv.close",
    "problems.superopt.environment": "StokeEnv StokeEnv.reset StokeEnv.step StokeEnv.close "
    "StokeEnv.get_state StokeEnv.set_state StokeEnv.best_code",
}


def parameters(public_name):
    """Lists the parameters of MODULE:NAME as `name`, `name=` if optional, `*` and `**name`."""
    module, _, name = public_name.partition(":")
    found = importlib.import_module(f"compiler_opt.{module}")
    for part in name.split("."):
        found = getattr(found, part)
    if isinstance(found, type) and issubclass(found, Exception):
        found = found.__init__
    signature = inspect.signature(found)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "")[1:-1].split(", ") if bare else []


def binding(name, value):
    return f"{name}={value if str(value).startswith('@') else repr(value)}"


def _flags(command):
    from compiler_opt.cli.main import dispatch

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert dispatch([command, "--help"]) == 0
    listed = re.findall(r"^ +(--(?:\[no\])?\w+):\s+(?:<([\w|]+)>)?", printed.getvalue(), re.M)
    return sorted(
        f"{flag}={choice}" if choice else flag
        for flag, choices in listed
        for choice in choices.split("|")
    )


if __name__ == "__main__":
    from compiler_opt.cli.main import COMMANDS

    # Flags are global, so each command gets a process. Forking spares it most of the imports.
    for shared in ("evaluation.sizes", "problems.inlining.runner", "problems.pass_order.env"):
        importlib.import_module(f"compiler_opt.{shared}")
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(json.dumps(dict(zip(COMMANDS, pool.map(_flags, COMMANDS, 1), strict=True))))
