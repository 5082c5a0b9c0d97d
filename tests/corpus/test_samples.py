"""Sample recipes are well-formed, and fetching one is safe. Nothing here uses the network."""

import dataclasses
import hashlib
import io
import json
import os
import re
import sys
import tarfile
from pathlib import Path

import pytest

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.corpus import samples

SOURCES = {
    "toy-1.0/src/a.c": "int a;\n",
    "toy-1.0/src/b.cc": "int b;\n",
    "toy-1.0/src/test.c": "int main;\n",
    "toy-1.0/docs/manual.txt": "text\n",
}


@pytest.fixture(autouse=True)
def pip_sees_only_a_local_index(tmp_path, monkeypatch):
    (tmp_path / "index").mkdir()
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))


def publish(directory, members=SOURCES, **fields):
    """Writes an archive and returns its recipe. A Path as content makes a symbolic link."""
    directory.mkdir(parents=True, exist_ok=True)
    archive = directory / "toy-1.0.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content.encode()))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    origin = samples.Origin("toy", "1.0", archive.name, digest)
    return samples.Recipe("toy", "extra", "C", "MIT", origin, **{"sources": ["src/*"], **fields})


def fetch(recipe, root, clang="clang"):
    return samples.fetch(recipe, root / "out", clang, root / "downloads")


def test_recipes_are_well_formed():
    recipes = samples.load_recipes()
    stored = json.loads(samples.RECIPES_PATH.read_text())
    assert list(recipes) == [project["name"] for project in stored["projects"]]
    origins = {}
    for recipe in recipes.values():
        assert re.fullmatch(r"[a-z0-9][a-z0-9.-]*", recipe.name)
        assert recipe.group in {"benchmark", "extra", "release"}
        assert recipe.language in {"C", "C++", "C and C++"}
        assert recipe.licence
        assert recipe.sources
        assert re.fullmatch(r"[0-9a-f]{64}", recipe.origin.sha256)
        assert re.fullmatch(r"\w[\w.-]*\.tar\.gz", recipe.origin.file)
        assert recipe.origin.version in recipe.origin.file
        assert origins.setdefault(recipe.origin.file, recipe.origin) == recipe.origin
        for pattern in recipe.sources:
            assert not recipe.unpack or any(map(Path(pattern).is_relative_to, recipe.unpack))


def test_only_a_release_shares_a_package_with_a_benchmark():
    recipes = samples.load_recipes().values()
    benchmarks = {r.origin.package: r.name for r in recipes if r.group == "benchmark"}
    assert len(benchmarks) == 10
    for recipe in recipes:
        if recipe.group == "extra":
            assert recipe.origin.package not in benchmarks
        elif recipe.group == "release":
            assert recipe.name.startswith(benchmarks[recipe.origin.package] + "-")


def test_fetch_writes_the_sources_and_a_command_for_each(tmp_path):
    recipe = publish(
        tmp_path / "downloads",
        excludes=["*/test.c"],
        flags=["-Igenerated"],
        c_flags=["-std=c99"],
        cxx_flags=["-std=c++17"],
        unpack=["src"],
        files={"generated/config.h": "#define TOY\n"},
    )
    database = fetch(recipe, tmp_path)
    tree = tmp_path / "out/toy/tree"
    assert database == tmp_path / "out/toy/compile_commands.json"
    common = "clang -Oz -fPIC -ffunction-sections -fdata-sections -DNDEBUG -Igenerated"
    commands = json.loads(database.read_text())
    assert [" ".join(command["arguments"]) for command in commands] == [
        f"{common} -std=c99 -c src/a.c -o src__a.o",
        f"{common} -std=c++17 -c src/b.cc -o src__b.o",
    ]
    assert Path(commands[0]["directory"], commands[0]["file"]).read_text() == "int a;\n"
    assert (tree / "generated/config.h").read_text() == "#define TOY\n"
    assert not (tree / "docs").exists()


def test_archives_are_cached_in_the_users_cache_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILER_OPT_CACHE", str(tmp_path / "cache"))
    recipe = publish(tmp_path / "cache/downloads")
    assert samples.fetch(recipe, tmp_path / "out", "clang").is_file()


def test_a_finished_tree_is_reused_with_another_compiler(tmp_path):
    recipe = publish(tmp_path / "downloads")
    fetch(recipe, tmp_path)
    (tmp_path / "downloads/toy-1.0.tar.gz").unlink()
    (tmp_path / "out/toy/tree/src/a.c").write_text("edited")
    database = fetch(recipe, tmp_path, clang="clang-19")
    assert json.loads(database.read_text())[0]["arguments"][0] == "clang-19"
    assert (tmp_path / "out/toy/tree/src/a.c").read_text() == "edited"


def test_a_tree_of_the_users_is_left_alone(tmp_path):
    mine = tmp_path / "out/toy/tree/mine.c"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(CompilerOptError, match="Remove it, or fetch into another"):
        fetch(publish(tmp_path / "downloads"), tmp_path)
    assert mine.read_text() == "mine"


def test_a_tree_from_another_recipe_is_not_reused(tmp_path):
    recipe = publish(tmp_path / "downloads")
    fetch(recipe, tmp_path)
    with pytest.raises(CompilerOptError, match="not this version of sample toy"):
        fetch(dataclasses.replace(recipe, files={"config.h": ""}), tmp_path)


@pytest.mark.parametrize("name", ["toy-1.0/../../escaped", "../escaped", "{root}/escaped"])
@pytest.mark.parametrize("written_by", ["archive", "recipe"])
def test_paths_that_leave_the_tree_are_refused(tmp_path, name, written_by):
    outside = {name.format(root=tmp_path): "text"}
    if written_by == "archive":
        recipe = publish(tmp_path / "downloads", SOURCES | outside)
    else:
        recipe = publish(tmp_path / "downloads", files=outside)
    with pytest.raises(CompilerOptError, match="leaves the source tree"):
        fetch(recipe, tmp_path)
    assert not list(tmp_path.rglob("escaped"))
    assert not list((tmp_path / "out/toy").iterdir())


def test_links_are_not_followed_out_of_the_tree(tmp_path):
    members = SOURCES | {"toy-1.0/link": tmp_path, "toy-1.0/link/escaped": "text"}
    fetch(publish(tmp_path / "downloads", members), tmp_path)
    assert list(tmp_path.rglob("escaped")) == [tmp_path / "out/toy/tree/link/escaped"]


def test_a_wrong_hash_is_refused_in_the_cache_and_from_the_index(tmp_path):
    publish(tmp_path / "downloads")
    recipe = publish(tmp_path / "index")
    origin = dataclasses.replace(recipe.origin, sha256="0" * 64)
    with pytest.raises(CompilerOptError, match="DO NOT MATCH THE HASHES"):
        fetch(dataclasses.replace(recipe, origin=origin), tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_missing_pip_is_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    with pytest.raises(CompilerOptError, match=r"needs pip.*uv pip install pip"):
        fetch(publish(tmp_path / "index"), tmp_path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"toy-1.0/lib/a.c": ""}, "no source matching 'src/"),
        ({"toy-1.0/src/a.c": "", "toy-1.0/src/a.cc": ""}, "both src/a.c and src/a.cc"),
    ],
)
def test_sources_that_do_not_fit_the_recipe_are_refused(tmp_path, members, message):
    with pytest.raises(CompilerOptError, match=message):
        fetch(publish(tmp_path / "downloads", members), tmp_path)


def test_an_output_directory_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "out").write_text("")
    with pytest.raises(CompilerOptError, match="Use a writable directory"):
        fetch(publish(tmp_path / "downloads"), tmp_path)
