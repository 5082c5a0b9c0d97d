"""Files of one name have rules of their own."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tuned_programs import FLAGS, LLD, run, stored_bytes

from compiler_opt.corpus.extract import extract_database
from compiler_opt.corpus.file_names import Source, file_names
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy.rules import files_of
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.tune import TuneConfig, tune


def test_a_file_takes_only_the_folders_that_tell_it_apart():
    paths = ["/p/main.c", "/p/a/util.c", "/p/b/x/util.c", "/p/c/x/util.c", "io.c", "lib/io.c"]
    names = file_names(Source(path, "open") for path in paths)
    assert [names[path, "open"] for path in paths] == [
        *["main.c", "a/util.c", "b/x/util.c", "c/x/util.c", "io.c+open", "lib/io.c"]
    ]


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "..", ""]), max_size=3), max_size=6))
def test_no_two_files_share_a_name(folders):
    sources = [Source("/".join([*parts, "x.c"]), f"f{n}") for n, parts in enumerate(folders)]
    assert len(set(file_names(sources).values())) == len(sources)


# Inlining the first helper pays, and inlining the second does not.
_SMALL = "return ((p[0] + 3) ^ p[1]) + (p[2] & p[3]) - p[4];"
_LARGE = "int sum = 0; for (int i = 0; i < p[0]; i++) sum += puts(0) * p[i] ^ puts(0); return sum;"
_FILE = """int puts(const char *);
const int {name}_count = 2;
static int helper(int *p) {{ {body} }}
int {name}_one(int *p) {{ return helper(p) + 1; }}
int {name}_two(int *p) {{ return helper(p) ^ 5; }}
"""
_MAIN = """int a_one(int *), a_two(int *), b_one(int *), b_two(int *), printf(const char *, ...);
int (*volatile each[])(int *) = {a_one, a_two, b_one, b_two}, cells[5] = {0, 9, 8, 7, 6};
int main(void) { for (int i = 0; i < 4; i++) printf("%d\\n", each[i](cells)); }
"""


@pytest.mark.parametrize(
    ("lto", "is_recursive", "name"),
    [("-fno-lto", False, "a/util.c"), ("-flto", True, "util.c+a_count")],
)
def test_a_rule_for_one_file_leaves_its_namesake_alone(llvm22, lto, is_recursive, name, tmp_path):
    texts = {"main.c": _MAIN}
    for folder, body in (("a", _SMALL), ("b", _LARGE)):
        (tmp_path / folder).mkdir()
        texts[f"{folder}/util.c"] = _FILE.format(name=folder, body=body)
    entries = []
    for path, text in texts.items():
        (source := tmp_path / path).write_text(text)
        folder, file = (source.parent, source.name) if is_recursive else (tmp_path, path)
        words = [llvm22.clang, *FLAGS, lto, "-c", file, "-o", f"{file}.o"]
        entries.append({"directory": str(folder), "file": file, "arguments": words})
    link = [llvm22.clang, lto, *LLD, *(f"{path}.o" for path in texts), "-o", "app"]

    def build(compiling=(), linking=()):
        for entry in entries:
            run(*entry["arguments"], *compiling, cwd=entry["directory"])
        run(*link, *linking, cwd=tmp_path)
        return run(tmp_path / "app")

    expected = build()
    (database := tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    extract_database(database, tmp_path / "corpus", llvm22, InlineExecutor())
    project = ProjectConfig(tmp_path / "corpus", link_command=" ".join(link), link_dir=tmp_path)
    config = TuneConfig(
        project, tmp_path / "run", num_rounds=1, decisions=["inlining"], guided=False
    )
    tuned = tune(config, InlineExecutor())
    assert files_of(tuned.policy.rules.named) == {name}
    plugin = export_plugin(tuned.policy, llvm22, tmp_path)
    assert build([f"-fpass-plugin={plugin}"], [f"-Wl,--load-pass-plugin={plugin}"]) == expected
    assert stored_bytes(tmp_path / "app") == tuned.best.cost < tuned.baseline.cost
    assert run("llvm-nm-22", tmp_path / "app").count("helper") == 1
