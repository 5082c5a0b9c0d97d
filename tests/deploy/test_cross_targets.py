"""Training, tuning and evaluation need no library or linker script for the target."""

import json
import struct

import pytest
import unicorn
from deploying import run, size
from inlining_programs import make_corpus, misjudged

from compiler_opt.compiler.link import is_static_binary, is_static_code
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.evaluation.results import compare
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy.store import load_policy

TARGETS = ("thumbv7m-none-eabi", "aarch64-linux-gnu", "riscv32-unknown-elf")
SOURCES = {
    "a.c": misjudged("a"),
    "b.c": misjudged("b"),
    "io.c": "int state; int outside(int *); int poll(void) { return outside(&state) + 1; }",
}
FLASH, RAM = 0x08000000, 0x20000000
LINKER_SCRIPT = f"""
ENTRY(reset)
SECTIONS {{
  .text {FLASH} : {{ KEEP(*(.vectors)) *(.text*) *(.rodata*) }}
  .bss {RAM} : {{ *(.bss*) }}
  /DISCARD/ : {{ *(.ARM.exidx*) }}
}}
"""
# The heuristic cannot see that both callers throw away all of the work in `mix`.
MASKS = """
static unsigned mix(unsigned x) {
  x ^= x >> 7; x *= 31; x ^= x >> 3; x += x << 5; x ^= x >> 9;
  return x << 8 | 5;
}
int low(int x) { return mix(x) & 15; }
int middle(int x) { return mix(x + 1) & 6; }
"""
FIRMWARE = """
int first_a_0(int *), second_a_0(int *), low(int), middle(int);
volatile int result;
void reset(void) {
  int p[] = {1, 2, 3, 4, 5};
  result = first_a_0(p) + second_a_0(p) + low(7) + middle(9);
  for (;;) {}
}
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20001000, reset};
"""


def capture(folder, toolchain, target, *flags, sources=SOURCES):
    flags = [f"--target={target}", "-Oz", "-ffunction-sections", *flags]
    return make_corpus(folder, toolchain, sources, flags)


@pytest.fixture(scope="module")
def corpora(tmp_path_factory, llvm22):
    root = tmp_path_factory.mktemp("cross")
    for target in TARGETS:
        # Where the outliner runs, inlining the others' helpers saves next to nothing.
        sources = {**SOURCES, "masks.c": MASKS}
        capture(root / f".{target}", llvm22, target, sources=sources).root.rename(root / target)
    return root


def test_a_policy_trains_on_all_three_and_shrinks_each(cli, runner, corpora, tmp_path):
    small = ["hidden=(8,)", "steps_per_round=150", "batch_size=32", "learning_rate=0.02"]
    bindings = [f"--gin_bindings=Counterfactual.{setting}" for setting in small]
    paths = [f"--data_path={corpora}", f"--root_dir={tmp_path}"]
    said = cli("train_locally", *paths, "--num_rounds=1", *bindings).stderr
    assert "Freestanding code without full LTO: riscv32-unknown-elf, thumbv7m-none-eabi." in said
    (tmp_path / "saved_policy/rules.txt").write_text("* placement default\n")
    builder = Builder(runner, InlineExecutor())
    baselines = builder.baselines(load_corpora(corpora))
    builds = builder.under(load_policy(tmp_path), baselines)
    assert [build.corpus.name for build in builds] == sorted(TARGETS)
    for baseline, build in zip(baselines, builds, strict=True):
        assert build.sizes.linked_bytes < baseline.sizes.linked_bytes, build.corpus.name


@pytest.mark.parametrize("target", TARGETS[1:])
def test_tuning_shrinks_a_cross_build(cli, corpora, tmp_path, target):
    paths = [f"--data_path={corpora / target}", f"--root_dir={tmp_path}"]
    cli("tune", *paths, "--num_rounds=1", "--link_command=ld.lld-22 -e0 -z undefs")
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["percent_saved"]["linked"] > 0
    assert load_policy(tmp_path).metadata["target"].startswith(target.partition("-")[0])


def run_on_cortex_m(image):
    """Boots a flash image from its vector table, and returns the word that it leaves in RAM."""
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    machine.mem_map(FLASH, 0x10000)
    machine.mem_map(RAM, 0x10000)
    machine.mem_write(FLASH, image)
    stack, reset = struct.unpack_from("<2I", image)
    machine.reg_write(unicorn.arm_const.UC_ARM_REG_SP, stack)
    machine.emu_start(reset, 0, count=2000)
    return struct.unpack("<i", machine.mem_read(RAM, 4))[0]


def test_cortex_m_firmware_gets_smaller_and_still_runs(cli, llvm22, tmp_path):
    flags = ["--target=thumbv7m-none-eabi", "-mcpu=cortex-m3", "-Oz", "-ffunction-sections"]
    sources = {"a.c": misjudged("a", 2) + MASKS, "start.c": FIRMWARE}
    make_corpus(tmp_path, llvm22, sources, flags)
    tree = tmp_path / "src"
    (tree / "flash.ld").write_text(LINKER_SCRIPT)
    link = "clang-22 --target=thumbv7m-none-eabi -fuse-ld=lld -nostdlib -T flash.ld"
    link += " -Wl,--gc-sections a.c.o start.c.o -o firmware.elf"

    def build(*more):
        for name in sources:
            run("clang-22", *flags, *more, "-c", name, "-o", f"{name}.o", cwd=tree)
        run(*link.split(), cwd=tree)
        run("llvm-objcopy-22", "-Obinary", "firmware.elf", "firmware.bin", cwd=tree)
        return (tree / "firmware.bin").read_bytes()

    plain = build()
    paths = ["--data_path=../corpus", "--root_dir=../tuned", f"--link_command={link}"]
    cli("tune", *paths, "--num_rounds=1", cwd=tree)
    tuned = build(f"-fpass-plugin={export_plugin(load_policy(tmp_path / 'tuned'), llvm22, tree)}")
    results = json.loads((tmp_path / "tuned/results.json").read_text())
    assert results["policy"]["linked_bytes"] == len(tuned) < len(plain)
    assert run_on_cortex_m(plain) == run_on_cortex_m(tuned) == 2 + 4 + 5 + 4


@pytest.mark.parametrize("target", [*TARGETS, "x86_64-linux-gnu"])
def test_code_that_is_not_position_independent_links_statically(runner, llvm22, tmp_path, target):
    corpus = capture(tmp_path, llvm22, target, "-fno-pic")
    (build,) = Builder(runner, InlineExecutor()).baselines([corpus])
    flags = [f"--target={target}", "-Oz", "-ffunction-sections", "-fno-pic"]
    run("clang-22", *flags, "-c", *SOURCES, cwd=tmp_path / "src")
    static = ["-static", "--eh-frame-hdr", "--unresolved-symbols=ignore-all"]
    run("ld.lld-22", *static, "a.o", "b.o", "io.o", cwd=tmp_path / "src")
    assert is_static_binary(build.binary)
    assert build.sizes.linked_bytes == size(tmp_path / "src/a.out")


@pytest.mark.parametrize(
    ("target", "flags", "is_static"),
    [
        ("thumbv7m-unknown-none-eabihf", "", True),
        ("riscv32", "", True),
        ("aarch64-none-elf", "-fPIC", False),
        ("arm-linux-gnueabi", "", False),
        ("x86_64-pc-linux-gnu", "-fPIC -fno-pie", True),
        ("x86_64-pc-linux-gnu", "-cc1 -pic-level 2", False),
        ("x86_64-pc-linux-gnu", "-cc1 -mrelocation-model static", True),
    ],
)
def test_flags_and_then_the_target_say_whether_code_is_static(target, flags, is_static):
    assert is_static_code(target, flags.split()) == is_static


@pytest.mark.parametrize("target", ["arm64-apple-macos12", "wasm32", "x86_64-pc-windows-msvc"])
def test_other_object_formats_are_evaluated(runner, llvm22, always, tmp_path, target):
    builder = Builder(runner, InlineExecutor())
    baselines = builder.baselines([capture(tmp_path, llvm22, target)])
    results = compare(baselines, builder.under(always, baselines), always, llvm22)
    assert 0 < results["baseline"]["code_bytes"] < 2000
    assert results["policy"]["linked_bytes"] != results["baseline"]["linked_bytes"]
    assert len(results["modules"]) == 3
