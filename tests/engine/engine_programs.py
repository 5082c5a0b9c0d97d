"""Programs for the engine, built with an exported plugin as a user would."""

import dataclasses
import os
import subprocess

from inlining_programs import misjudged
from tuned_programs import FLAGS, LLD, with_rules, work

from compiler_opt.export.plugin import export_plugin

LTO = [*FLAGS, "-flto"]


def many_functions(count, last_salt=0):
    """Returns a program that is large enough for trials to be shared among threads."""
    salts = [*range(1, count), count + last_salt]
    sources = {
        f"f{first}.c": "".join(
            work(f"f{i}", salt).replace("step", f"step{i}")
            for i, salt in enumerate(salts[first : first + 8], first)
        )
        for first in range(0, count, 8)
    }
    names = [f"f{i}" for i in range(count)]
    helpers = [f"{which}_a_{i}" for which in ("first", "second") for i in range(3)]
    main = f"""
    #include <stdio.h>
    int table[64], {", ".join(f"{name}(int *, int)" for name in names)};
    int {", ".join(f"{name}(int *)" for name in helpers)};
    __attribute__((noinline)) int probe(int x) {{ return (x * 37 + 11) & 1023; }}
    int (*volatile each[])(int *, int) = {{{", ".join(names)}}};
    int (*volatile small[])(int *) = {{{", ".join(helpers)}}};
    int main(void) {{
      for (int i = 0; i < 64; i++) table[i] = probe(i);
      for (int i = 0; i < {count}; i++) printf("%d %d\\n", each[i](table, i), small[i % 6](table));
    }}
    """
    return {"main.c": main, "helpers.c": misjudged("a", 3), **sources}


def at_effort(effort, *rules, **fields):
    return dataclasses.replace(with_rules(*rules), effort=effort, **fields)


def exported(policy, toolchain, folder):
    folder.mkdir(exist_ok=True)
    return export_plugin(policy, toolchain, folder)


def build(toolchain, folder, sources, plugin, flags=LTO, cache=None):
    """Returns the path of the binary, and what the compiler and the linker said."""
    folder.mkdir(exist_ok=True)
    for name, text in sources.items():
        (folder / name).write_text(text)
    loading = [f"-fpass-plugin={plugin}", f"-Wl,--load-pass-plugin={plugin}"] if plugin else []
    command = [toolchain.clang, *flags, *LLD, *loading, *sources, "-o", "app"]
    env = os.environ | {"COMPILER_OPT_TRIAL_CACHE": str(cache or "")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "app", done.stderr
