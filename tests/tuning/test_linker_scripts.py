"""Code that a linker script may place is steered only where something shows that it is not."""

import re

import pytest
from inlining_programs import misjudged
from tuned_programs import FLAGS, Built, compile_under, stored_bytes, with_rules, work

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy import store

THUMB = "--target=thumbv7m-none-eabi"
INLINING = ("* inline a.c:helper_a_0", "* inline a.c:helper_a_1")


def _has_routines(parsed):
    return any("__riscv_save_0" in function.symbols for function in parsed.functions())


def helpers(content):
    return sorted(set(re.findall(rb"helper_\w_\d", content)))


@pytest.mark.parametrize(
    ("flags", "vouched", "is_steered"),
    [
        ([], [], True),
        (["-ffreestanding"], [], False),
        ([THUMB], [], False),
        ([THUMB], ["b.c:* placement default"], False),
        ([THUMB], ["a.c:* placement default"], True),
        ([THUMB], ["* placement default"], True),
    ],
)
def test_a_freestanding_compile_inlines_as_llvm_unless_a_rule_vouches_for_it(
    each_llvm, flags, vouched, is_steered, tmp_path
):
    (source := tmp_path / "a.c").write_text(misjudged("a", 2))
    content = compile_under(with_rules(*INLINING, *vouched), each_llvm, source, *flags)
    assert helpers(content) == ([] if is_steered else [b"helper_a_0", b"helper_a_1"])


@pytest.mark.parametrize(
    ("flags", "shrinks"),
    [([], False), (["-mno-outline"], True), (["-fno-function-sections"], True)],
)
def test_code_of_unknown_place_shrinks_only_where_it_gains_no_reference(
    llvm22, flags, shrinks, tmp_path
):
    (source := tmp_path / "a.c").write_text(work("left") + work("right").replace("step", "other"))
    flags = ["--target=riscv32-none-elf", "-march=rv32imc", *flags]
    rules = ["* option save-restore", "* registers most-used", "* skip loop-reduce"]
    stock, checked, vouched = (
        ElfFile(compile_under(policy, llvm22, source, *flags))
        for policy in (None, with_rules(*rules), with_rules(*rules, "* placement default"))
    )
    assert checked.stored_size() <= stock.stored_size()
    assert (checked.stored_size() < stock.stored_size()) == shrinks
    assert [_has_routines(each) for each in (checked, vouched)] == [False, True]


_MAIN = """
int first_a_0(int *), second_a_0(int *), first_a_1(int *), second_a_1(int *);
int first_b_0(int *), second_b_0(int *);
void *volatile each[] = {first_a_0, second_a_0, first_a_1, second_a_1, first_b_0, second_b_0};
int main(int count) { return !each[count]; }
"""
_SOURCES = {"main.c": _MAIN, "a.c": misjudged("a", 2), "b.c": misjudged("b", 1)}
_SCRIPT = """SECTIONS {{
  .ram 0x1000 : {{ {} }}
  .text 0x8000 : {{ *(.text .text.*) }}
  .data : {{ *(.data .data.*) }}
}}
"""
_LINK = ["-fuse-ld=lld", "-nostdlib", "-Wl,-e,main"]


@pytest.fixture(scope="module")
def with_lto(tmp_path_factory, llvm22):
    folder = tmp_path_factory.mktemp("scripts")
    built = Built(folder, llvm22, _SOURCES, [*FLAGS, THUMB, "-w", "-flto"], _LINK)
    plugin = export_plugin(with_rules(*INLINING), llvm22, folder)
    built.build(built.tree, [f"-fpass-plugin={plugin}"])
    (built.tree / "boards").mkdir()
    return built, f"-Wl,--load-pass-plugin={plugin}"


@pytest.mark.parametrize(
    ("pattern", "how", "kept"),
    [
        ("*(.ramfunc) /* *(.text.first_a_0) */", "-Tboards/chip.ld", []),
        ("*(.text.first_a_0)", "-Tboards/chip.ld", [0]),
        ("*(.text.helper_a_1)", "-Wl,--script=boards/chip.ld", [1]),
        ("KEEP(*(SORT(.text.first_*)))", "-Lboards -Wl,-T,chip.ld", [0, 1]),
        ('*(".text.second_a_1")', "-Lboards -Touter.ld", [1]),
        ("*(.text.first_a_0)", "-Wl,@words", [0]),
        ("*(.text.first_a_0)", "boards/chip.ld", [0]),
    ],
)
def test_a_full_lto_link_leaves_alone_what_its_script_names(with_lto, pattern, how, kept):
    built, loading = with_lto
    (built.tree / "boards/chip.ld").write_text(_SCRIPT.format(pattern))
    (built.tree / "outer.ld").write_text("INCLUDE chip.ld\n")
    (built.tree / "words").write_text('-T "boards/chip.ld"\n')
    app = built.link(built.tree, [loading, *how.split()])
    assert helpers(app.read_bytes()) == [*(b"helper_a_%d" % n for n in kept), b"helper_b_0"]


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto=thin"])
def test_tuning_vouches_for_the_files_that_the_link_does_not_place(llvm22, lto, tmp_path):
    script = tmp_path / "chip.ld"
    script.write_text(_SCRIPT.format("*(.text.first_b_0)"))
    flags = [*FLAGS, "-ffreestanding", "-fasynchronous-unwind-tables", "-w", lto]
    built = Built(tmp_path, llvm22, _SOURCES, flags, [*_LINK, "-static", f"-T{script}"])
    tuned = built.tune(tmp_path / "run", decisions=["inlining"])

    def vouched():
        listing = (tmp_path / "run/saved_policy/rules.txt").read_text()
        return re.findall(r"^(.*):\* placement default$", listing, re.MULTILINE)

    assert vouched() == ["a.c", "main.c"]
    plugin = export_plugin(store.load_policy(tmp_path / "run"), llvm22, tmp_path)
    loading = [f"-Wl,--load-pass-plugin={plugin}"]
    app = built.build(tmp_path / "again", [f"-fpass-plugin={plugin}"], loading)
    assert stored_bytes(app) == tuned.best.cost < tuned.baseline.cost
    assert helpers(app.read_bytes()) == [b"helper_b_0"]

    script.write_text(_SCRIPT.format("*(.text.first_a_0)"))
    built.tune(tmp_path / "run", decisions=["inlining"], num_rounds=2)
    assert vouched() == ["b.c", "main.c"]
