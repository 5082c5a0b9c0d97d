"""A corpus's own link serves the commands that measure it."""

import json
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inlining_programs import misjudged

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.core.errors import ConfigError, FormatError
from compiler_opt.evaluation.stored_link import StoredLink
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.store import save_policy
from compiler_opt.workflows.evaluate import EvaluateConfig, evaluate
from compiler_opt.workflows.extract import ExtractConfig, extract
from compiler_opt.workflows.project import ProjectConfig

SHARED = "clang-22 -fuse-ld=lld -shared -nostdlib {objects}"


def capture(build, corpus, link_command=None, link_dir=None):
    build.mkdir(exist_ok=True)
    (build / "a.c").write_text(misjudged("a", 2))
    entry = {"directory": str(build), "file": "a.c", "command": "clang-22 -Oz -fPIC -c a.c -o a.o"}
    (build / "db.json").write_text(json.dumps([entry]))
    config = ExtractConfig(corpus, build / "db.json", link_command=link_command, link_dir=link_dir)
    extract(config, InlineExecutor())


def test_each_corpus_of_a_moved_folder_is_measured_by_its_own_link(always, tmp_path):
    build, first = tmp_path / "build", tmp_path / "first"
    capture(build, first / "bare")
    capture(build, first / "linked", SHARED, first / "linked")
    capture(build, first / "padded", f"{SHARED} -Wl,-T,pad.ld && strip app", first / "padded")
    script = "SECTIONS { .pad : { BYTE(1); . += 50000; } } INSERT AFTER .text;"
    (first / "padded/pad.ld").write_text(script)
    shutil.rmtree(build)
    corpora = first.rename(tmp_path / "moved")
    save_policy(always, tmp_path / "policy")

    config = EvaluateConfig(ProjectConfig(corpora), tmp_path / "policy", tmp_path / "out")
    rows = evaluate(config, InlineExecutor()).results["projects"]
    assert [row["link"] for row in rows.values()] == ["default", "command", "command"]
    sizes = {name: row["baseline"]["stored_bytes"] for name, row in rows.items()}
    assert sizes["padded"] - sizes["linked"] == 50001

    project = ProjectConfig(corpora).load()
    assert project.link is None
    assert [key for key in project.identity() if "link" in key] == [
        "the link of linked",
        "the link of padded",
    ]
    assert ProjectConfig(corpora / "padded").load().link == project.links["padded"]
    flagged = ProjectConfig(corpora, link_command="clang-22 -static {objects}").load()
    assert [flagged.link_for(corpus) for corpus in flagged.corpora] == [flagged.link] * 3


def test_a_link_that_cannot_run_stops_only_what_links(tmp_path):
    build, corpus = tmp_path / "build", tmp_path / "corpus"
    capture(build, corpus, SHARED, build)
    capture(build, corpus)
    with pytest.raises(ConfigError, match="no program 'no-such-clang'"):
        capture(build, corpus, "no-such-clang {objects}")
    assert ProjectConfig(corpus).load().link.directory == build
    shutil.rmtree(build)
    project = ProjectConfig(corpus).load()
    with pytest.raises(ConfigError, match=r"link\.json cannot run here. There is no folder"):
        project.builder(InlineExecutor())
    assert ProjectConfig(corpus, link_command=SHARED).load().link is not None


def test_a_corpus_with_a_link_keeps_the_builds_g_and_so_its_size(llvm22, tmp_path):
    # The outliner takes these functions' common epilogue only if -g has put no CFI in it.
    bodies = (f"int f{i}(int a, int b) {{ return g(g(a + {i}) + b) + a + b; }}" for i in range(9))
    (tmp_path / "a.c").write_text("int g(int);" + "".join(bodies))
    command = "clang-22 --target=riscv64-unknown-elf -march=rv64imac -Oz -c a.c -o a.o"
    entry = {"directory": str(tmp_path), "file": "a.c", "command": f"{command} -g"}
    (tmp_path / "db.json").write_text(json.dumps([entry]))

    def built(*flags):
        subprocess.run([*command.split(), *flags], cwd=tmp_path, check=True)
        return ElfFile((tmp_path / "a.o").read_bytes()).stored_size()

    def captured(**given):
        extract(ExtractConfig(tmp_path / "corpus", tmp_path / "db.json", **given), InlineExecutor())
        project = ProjectConfig(tmp_path / "corpus").load()
        return ElfFile(project.runner.baseline(project.modules[0])).stored_size()

    assert captured() == built() != built("-g")
    assert captured(keep_debug_info=True) == built("-g")
    assert captured(link_command="ld.lld-22 {objects}") == captured() == built("-g")
    assert captured(keep_debug_info=False) == built()


@pytest.mark.parametrize(
    ("command", "folder", "said"),
    [(None, ".", "Pass both"), ("", None, "one command"), ("clang 'a.o", None, "unmatched")],
)
def test_bad_flags_are_refused_before_anything_is_built(tmp_path, command, folder, said):
    with pytest.raises(ConfigError, match=said):
        capture(tmp_path / "build", tmp_path / "corpus", command, folder)
    assert not (tmp_path / "corpus").exists()


@pytest.mark.parametrize(
    "change",
    [{"words": []}, {"words": "cc"}, {"words": [1]}, {"directory": None}, {"format_version": 3}],
)
def test_a_damaged_or_newer_file_is_named(tmp_path, change):
    StoredLink(("cc",), tmp_path).write(tmp_path)
    path = tmp_path / "link.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(FormatError, match=r"link\.json"):
        StoredLink.read(tmp_path)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text("ab '\"\\$*é;", max_size=6).map("-L/{}".format), max_size=4))
def test_words_come_back_as_they_were_given(tmp_path_factory, flags):
    corpus = tmp_path_factory.mktemp("corpus")
    StoredLink.parse(shlex.join(["clang-22", *flags]), corpus).write(corpus)
    assert [word.text for word in StoredLink.read(corpus).command().arguments] == flags
