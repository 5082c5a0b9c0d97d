"""Builds small binaries with stock clang, for the checks of links to compare."""

import subprocess

from compiler_opt.compiler.elf_image import Image
from compiler_opt.evaluation.link_checks.checks import LinkChecks

TARGETS = {
    "x86-64": ["--target=x86_64-linux-gnu", "-fno-pic"],
    "aarch64": ["--target=aarch64-none-elf"],
    "thumb": ["--target=thumbv7em-none-eabi"],
    "riscv": ["--target=riscv32-none-elf", "-march=rv32imc"],
}
SCRIPT = """
ENTRY(_start)
SECTIONS {
  . = 0x100000;
  .ram : { *(.ramfunc) *(.rodata.phases) }
  . = 0x200000;
  .text : { *(.text .text.*) *(.rodata .rodata.* .srodata*) }
  . = 0x300000;
  .data : { *(.data .data.* .sdata*) *(.datafunc) }
  .bss : { *(.bss .bss.* .sbss*) }
}
"""


def link(folder, source, *flags, name="main.c"):
    (folder / name).write_text(source)
    driver = "clang++-22" if name.endswith(".cpp") else "clang-22"
    command = [driver, "-Oz", "-fuse-ld=lld", name, *map(str, flags), "-o", "linked"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return (folder / "linked").read_bytes()


def firmware(folder, source, target, *flags, script=SCRIPT):
    (folder / "chip.ld").write_text(script)
    bare = ["-nostdlib", "-static", "-ffunction-sections", "-fdata-sections", "-Wl,-T,chip.ld"]
    return link(folder, source, *TARGETS[target], *bare, *flags)


def violations(baseline, binary):
    """Returns each one's reason with its functions."""

    def functions(content):
        found = Image(content).definitions
        return [each.name for each in found if each.is_function and each.size]

    checks = LinkChecks(baseline, functions(baseline))
    return {reason: set(names) for reason, names in checks.violations(binary, functions(binary))}
