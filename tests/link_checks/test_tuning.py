"""`tune` checks its links. A link that goes wrong on cue stands in for a harmful rule."""

import pytest
from inlining_programs import misjudged
from linking import SCRIPT, TARGETS
from tuned_programs import FLAGS, LLD, Built, stored_bytes, with_rules

from compiler_opt.compiler.elf_image import Image
from compiler_opt.evaluation.link_checks.references import has_relocations
from compiler_opt.evaluation.link_command import LinkCommand
from compiler_opt.policy.store import save_policy
from compiler_opt.workflows.export import write_plugin

_SOURCES = {
    "main.c": """
    int first_a_0(int *), second_a_0(int *), first_a_1(int *), second_a_1(int *);
    void wait(void);
    void __wrap_wait(void) {}
    __attribute__((section("ram"), noinline)) void erase(void) { wait(); }
    void *volatile each[] = {first_a_0, second_a_0, first_a_1, second_a_1, __wrap_wait, wait};
    int main(int count) { erase(); return !each[count]; }
    """,
    "wait.c": '__attribute__((section("ram"), noinline)) void wait(void) { __asm__(""); }',
    "helpers.c": misjudged("a", 2),
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory, llvm22):
    return Built(tmp_path_factory.mktemp("placed"), llvm22, _SOURCES, [*FLAGS, "-w"], LLD[:2])


def _tune(built, folder):
    save_policy(with_rules(), folder / "start")
    return built.tune(folder / "run", decisions=["inlining"], policy_path=folder / "start")


def _add_to_links(monkeypatch, options_for):
    link = LinkCommand.link

    def changed(self, toolchain, objects, *rest, **named):
        command = self.with_linker_options(options_for(self, objects))
        return link(command, toolchain, objects, *rest, **named)

    monkeypatch.setattr(LinkCommand, "link", changed)


def test_rules_under_which_placed_code_gains_a_reference_are_dropped_and_named(
    plain, monkeypatch, tmp_path
):
    def wrap_if_inlined(_, objects):
        return ["--wrap=wait"] * all(b"helper_a_1" not in each for each in objects.values())

    _add_to_links(monkeypatch, wrap_if_inlined)
    tuned = _tune(plain, tmp_path)
    binary, dropped = tuned.best.build.binary, tuned.results["search"]["dropped"]
    assert (b"helper_a_0" in binary, b"helper_a_1" in binary) == (False, True)
    assert all("helper_a_1" in rules for rules in dropped)
    assert set(dropped.values()) == {"erase in ram gains a reference to __wrap_wait in .text"}
    # lld reorders these sections under --emit-relocs, so the links that are weighed do without.
    assert not has_relocations(Image(binary))


def test_a_link_whose_script_fixes_its_layout_is_made_once_and_weighs_the_same(llvm22, tmp_path):
    (tmp_path / "chip.ld").write_text(SCRIPT.replace("*(.ramfunc)", "*(ram)"))
    flags = [*FLAGS, "-w", "-flto", *TARGETS["riscv"]]
    link = [*LLD[:2], "-s", "-nostdlib", f"-T{tmp_path}/chip.ld", "-Wl,-e,main"]
    built = Built(tmp_path, llvm22, _SOURCES, flags, link)
    tuned = _tune(built, tmp_path)
    assert has_relocations(Image(tuned.best.build.binary))
    assert tuned.best.cost < tuned.baseline.cost == stored_bytes(built.app)
    plugin = write_plugin(tuned.policy, llvm22, tmp_path, tmp_path / "run/saved_policy")
    rebuilt = built.build(tmp_path / "again", plugin.compile_flags, plugin.link_flags)
    assert stored_bytes(rebuilt) == tuned.best.cost


def test_a_link_that_fails_with_relocations_is_tuned_without(plain, monkeypatch, log, tmp_path):
    _add_to_links(monkeypatch, lambda link, _: ["--no-such"] * ("--emit-relocs" in link.text))
    tuned = _tune(plain, tmp_path)
    assert "The link does not take --emit-relocs" in log.text
    assert tuned.best.cost < tuned.baseline.cost
