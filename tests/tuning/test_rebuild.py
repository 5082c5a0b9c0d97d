"""What `tune` reports is what a build from source then weighs."""

import pytest
from tuned_programs import FLAGS, Built, output_of, run, stored_bytes

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.workflows.export import ExportConfig, export


def exported(root):
    return export(ExportConfig(root / "saved_policy", root / "plugin"), InlineExecutor())


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin", "-fno-lto"])
def test_a_rebuild_has_the_reported_size_with_debug_information_and_any_threads(
    each_llvm, lto, tmp_path
):
    # Each kind of LTO meets a thin archive with one compiler, and a whole one with the other.
    archive = "rcsT" if (each_llvm.major == 22) == (lto == "-flto") else "rcs"
    built = Built(tmp_path / "my project", each_llvm, flags=[*FLAGS, lto], archive=archive)
    tuned = built.tune(tmp_path / "my run")
    before, after = (tuned.results[side]["stored_bytes"] for side in ("baseline", "policy"))
    assert after < before == stored_bytes(built.app)
    kinds = {rule.kind for rule in tuned.policy.rules.named}
    assert kinds & {"skip", "add", "schedule"}
    lacking = {"layout", "registers"}
    if each_llvm.major == 19:
        assert lacking <= set(tuned.results["search"]["skipped"])
        assert not lacking & kinds
    else:
        assert lacking & kinds

    plugin = exported(tmp_path / "my run")
    assert bool(plugin.link_flags) == (lto != "-fno-lto")
    for name, debug, threads in [("release", [], 4), ("debug", ["-g"], 1)]:
        linking = [*plugin.link_flags, f"-Wl,--threads={threads}"]
        app = built.build(tmp_path / name, [*plugin.compile_flags, *debug], linking)
        assert stored_bytes(app) == after
        assert run(app) == run(built.app)


@pytest.mark.parametrize("lto", ["-flto", "-fno-lto"])
def test_under_gnu_ld_the_compiles_alone_deliver_the_reported_size(llvm22, lto, tmp_path, log):
    link = ["-fuse-ld=bfd", "-Wl,--gc-sections"]
    built = Built(tmp_path, llvm22, flags=[*FLAGS, lto], link=link)
    tuned = built.tune(tmp_path / "run")
    assert tuned.best.cost < tuned.baseline.cost == stored_bytes(built.app)
    assert ("only inlining in the compiles can be tuned" in log.text) == (lto == "-flto")
    plugin = exported(tmp_path / "run")
    assert plugin.link_flags == ()
    app = built.build(tmp_path / "again", plugin.compile_flags)
    assert stored_bytes(app) == tuned.best.cost
    assert run(app) == output_of(tuned.best.build.binary, tmp_path) == run(built.app)


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "thumbv7m-none-eabi", "riscv32-unknown-elf", "powerpc64-linux"]
)
def test_stored_size_is_the_text_and_data_of_llvm_size(llvm22, target, tmp_path):
    (tmp_path / "a.c").write_text(
        "int data[9] = {1}, zeros[99]; const int fixed[5] = {2}; const int *const at = data;\n"
        "__thread int own = 3, own_zeros[7]; void *__aeabi_read_tp(void) { return 0; }\n"
        "__attribute__((constructor)) void _start(void) { zeros[own] = own_zeros[*at]; }\n"
    )
    run(llvm22.clang, f"--target={target}", "-Oz", "-c", "a.c", cwd=tmp_path)
    run(llvm22.tool("ld.lld"), "a.o", "-o", "app", cwd=tmp_path)
    for path in (tmp_path / "a.o", tmp_path / "app"):
        parsed = ElfFile(path.read_bytes())
        assert parsed.text_size() + 40 <= parsed.stored_size() == stored_bytes(path)
