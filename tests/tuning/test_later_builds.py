"""No default breaks or grows a build that differs from the one that it was made for."""

import dataclasses
import json
import shutil

import pytest
from inlining_programs import misjudged
from tuned_programs import FLAGS, LLD, SOURCES, Built, run, stored_bytes, with_rules

from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy import store
from compiler_opt.policy.rules import Rule


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory, llvm22):
    return export_plugin(store.load_policy("pretrained"), llvm22, tmp_path_factory.mktemp("so"))


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_under_lto_the_compile_flag_alone_changes_nothing(each_llvm, lto, tmp_path):
    rules = with_rules("* option -enable-pre=false", "* inline helpers.c:helper_a_0").rules
    policy = dataclasses.replace(store.load_policy("pretrained"), rules=rules)
    plugin = export_plugin(policy, each_llvm, tmp_path)
    built = Built(
        tmp_path, each_llvm, flags=[*FLAGS, lto], link=[*LLD, "-s", "-Wl,--build-id=none"]
    )
    compiling, linking = [f"-fpass-plugin={plugin}"], [f"-Wl,--load-pass-plugin={plugin}"]
    assert built.build(tmp_path / "half", compiling).read_bytes() == built.app.read_bytes()
    for app in (
        built.link(tmp_path / "half", linking),
        built.build(tmp_path / "other", [], linking),
    ):
        assert stored_bytes(app) < stored_bytes(built.app)
        assert run(app) == run(built.app)


def test_distributed_back_ends_give_what_they_do_with_no_policy(llvm22, pretrained, tmp_path):
    def build(name, *flags):
        (folder := tmp_path / name).mkdir()
        compiler = [llvm22.clang, *FLAGS, *flags]
        objects = [f"{source}.o" for source in SOURCES]
        for source, text in SOURCES.items():
            (folder / source).write_text(text)
            run(*compiler, "-flto=thin", "-c", source, "-o", f"{source}.o", cwd=folder)
        run(llvm22.clang, "-flto=thin", *LLD, "-Wl,--thinlto-index-only", *objects, cwd=folder)
        for each in objects:
            index = f"-fthinlto-index={each}.thinlto.bc"
            run(*compiler, index, "-c", "-xir", each, "-o", f"native-{each}", cwd=folder)
        run(llvm22.clang, *LLD, *(f"native-{each}" for each in objects), "-o", "app", cwd=folder)
        return stored_bytes(folder / "app"), run(folder / "app")

    assert build("steered", f"-fpass-plugin={pretrained}") == build("stock")


_TINY = """
volatile int cell;
__attribute__((noinline)) int read(int x) { return cell + x; }
__attribute__((noinline)) int both(int a, int b, int c) { return read(a) * b + read(c) * a + c; }
int main(void) { return both(cell, cell, cell) + 1; }
"""


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
@pytest.mark.parametrize(
    "target", ["riscv32-none-elf", "riscv64-linux-gnu", "aarch64-linux-gnu", "thumbv7m-none-eabi"]
)
def test_a_tiny_program_does_not_pay_for_shared_routines(llvm22, pretrained, target, lto, tmp_path):
    (tmp_path / "a.c").write_text(_TINY)
    command = [llvm22.clang, f"--target={target}", "-Oz", lto, "-fno-asynchronous-unwind-tables"]
    command += ["-fuse-ld=lld", "-nostdlib", "-static", "-Wl,-e,main", "a.c", "-o"]
    run(*command, "stock", cwd=tmp_path)
    flags = [f"-fpass-plugin={pretrained}", f"-Wl,--load-pass-plugin={pretrained}"]
    run(*command, "steered", *flags, cwd=tmp_path)
    assert stored_bytes(tmp_path / "steered") <= stored_bytes(tmp_path / "stock")


def test_a_stored_policy_loses_its_unsafe_choices_and_keeps_the_rest(llvm22, log, tmp_path):
    shutil.copytree(store.PRETRAINED_DIR / "inlining", folder := tmp_path / "old")
    manifest = json.loads((folder / "policy.json").read_text())
    manifest["presets"] = {"x86-64": [["option", "no-plt-in-link"], ["layout", "2"]]}
    (folder / "policy.json").write_text(json.dumps(manifest))
    (folder / "rules.txt").write_text(
        "# compiler-opt rules, version 1\n* option merge-functions  # 40 bytes\n"
        "* option tiny-code-model\n* option -machine-outliner-reruns=3\n* option rerun-oz\n"
        "left add sink,gvn-hoist,scalarizer<load-store>\nright add slsr\n"
    )
    policy = store.load_policy(folder)
    rules = ["* option rerun-oz", "left add sink", "right add none"]
    assert list(map(str, policy.rules.named)) == rules
    assert policy.presets == {"x86-64": (Rule("*", "layout", "2"),)}
    assert "Leaving out `option merge-functions`: it merges functions that use" in log.text
    plugin = export_plugin(policy, llvm22, tmp_path)
    built = Built(tmp_path, llvm22, {**SOURCES, "more.c": misjudged("b", 1)})
    assert run(built.build(tmp_path / "again", [f"-fpass-plugin={plugin}"])) == run(built.app)
