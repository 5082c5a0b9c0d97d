"""The machines that programs are built for, and the ways to build."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True)
class Target:
    """A machine and its C library.

    Attributes:
        flags: For every compile and for the link.
        compile_flags: For the compiles only.
        link_flags: For the link only, after the objects.
        emulator: A shell command that runs "$binary" with the script's arguments; empty if native.
        packages: The Debian packages that building and running need.
    """

    name: str
    flags: str
    compile_flags: str = ""
    link_flags: str = ""
    emulator: str = ""
    packages: str = ""


@dataclasses.dataclass(frozen=True)
class Build:
    compile_flags: str
    link_flags: str


_NEWLIB = "/usr/lib/arm-none-eabi/newlib/thumb/v7e-m/nofp"
_ARM_GCC = "/usr/lib/gcc/arm-none-eabi/12.2.1/thumb/v7e-m/nofp"

X86_64 = Target("x86-64", "--target=x86_64-linux-gnu", packages="g++")
AARCH64 = Target(
    "aarch64",
    "--target=aarch64-linux-gnu",
    emulator='qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" "$binary" "$@"',
    packages="libstdc++-12-dev-arm64-cross qemu-user",
)
RISCV64 = Target(
    "RISC-V",
    "--target=riscv64-linux-gnu",
    emulator='qemu-riscv64 -L /usr/riscv64-linux-gnu -0 "$0" "$binary" "$@"',
    packages="libc6-dev-riscv64-cross libgcc-12-dev-riscv64-cross qemu-user",
)
# Bare metal, on newlib-nano. Arguments, output and the exit status go through semihosting.
CORTEX_M4 = Target(
    "Cortex-M4",
    "--target=thumbv7em-none-eabi -mcpu=cortex-m4 -mfloat-abi=soft",
    compile_flags="-fshort-enums -isystem /usr/include/newlib/nano -isystem /usr/include/newlib",
    link_flags=f"-nostdlib -T drivers/cortex_m.ld {_NEWLIB}/rdimon-crt0.o {_ARM_GCC}/crti.o "
    f"{_ARM_GCC}/crtn.o -L{_NEWLIB} -L{_ARM_GCC} -lc_nano -lrdimon_nano -lgcc",
    emulator="qemu-system-arm -M mps2-an386 -nodefaults -display none -semihosting "
    '-kernel "$binary" -append "$*"',
    packages="libnewlib-arm-none-eabi gcc-arm-none-eabi qemu-system-arm",
)

_PLAIN = "-Oz -DNDEBUG -ffunction-sections -fdata-sections"
_LEAN = f"{_PLAIN} -fvisibility=hidden -fno-asynchronous-unwind-tables -fno-unwind-tables"
_PLAIN_LINK = "-Oz -fuse-ld=lld -Wl,--gc-sections"
_LEAN_LINK = f"{_PLAIN_LINK} -Wl,--icf=all -Wl,-O2"

BUILDS = {
    "lean": Build(f"{_LEAN} -flto", f"{_LEAN_LINK} -flto"),
    "thin": Build(f"{_LEAN} -flto=thin", f"{_LEAN_LINK} -flto=thin"),
    "plain": Build(_PLAIN, _PLAIN_LINK),
}
# Debug information changes stock clang's code, so a build with it is tuned on its own.
TUNED_BUILDS = {**BUILDS, "debug": Build(f"{_LEAN} -flto -g", f"{_LEAN_LINK} -flto -g")}

# What anyone can add to a lean link, with no search. Tuning has to beat these.
FIXED_OPTIONS = (
    "-Wl,-mllvm,-apply-ext-tsp-for-size",
    "-Wl,-mllvm,-disable-machine-licm",
    "-Wl,-mllvm,-enable-pre=false",
    "-Wl,-mllvm,-enable-load-pre=false",
    "-Wl,-mllvm,-tail-merge-size=1",
    "-Xlinker",
    "--lto-newpm-passes=lto<Oz>,default<Oz>",
)
