"""Programs of one file for each target's Linux, which run here or under qemu-user."""

from typing import NamedTuple

from tuned_programs import FLAGS, LLD, compile_under, run

from compiler_opt.compiler import server
from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.llvm import process
from compiler_opt.problems.inlining.runner import CompilationRunner


class Target(NamedTuple):
    flags: list[str]
    emulator: list[str]


def _target(triple, emulator, *flags):
    lean = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
    prefix = [emulator, "-L", f"/usr/{triple}"] if emulator else []
    return Target([f"--target={triple}", *lean, *flags], prefix)


TARGETS = {
    "x86-64": _target("x86_64-linux-gnu", ""),
    "aarch64": _target("aarch64-linux-gnu", "qemu-aarch64"),
    "thumb-2": _target("arm-linux-gnueabihf", "qemu-arm", "-march=armv7-a", "-mthumb"),
    "riscv64": _target("riscv64-linux-gnu", "qemu-riscv64"),
}


def built(policy, toolchain, source, target, *more):
    """Returns the path of the binary, which lies beside `source`."""
    flags, binary = TARGETS[target].flags, source.with_name("ruled" if policy else "stock")
    compiled = binary.with_suffix(".o")
    compiled.write_bytes(compile_under(policy, toolchain, source, *flags, *more))
    driver = ["--driver-mode=g++"] * (source.suffix == ".cpp")
    run(toolchain.clang, *driver, *flags, *LLD, compiled, "-o", binary)
    return binary


def built_with_lto(policy, toolchain, source, target, *more):
    """The same, with the plugin in the link. `more` may name other inputs."""
    binary = source.with_name("ruled" if policy else "stock")
    driver = ["--driver-mode=g++"] * (source.suffix == ".cpp")
    command = [toolchain.clang, *driver, *TARGETS[target].flags, *FLAGS, *LLD, "-flto"]
    command += [source, *more, "-o", binary]
    if policy is None:
        process.run(command, cwd=source.parent)
        return binary
    command.append(f"-Wl,--load-pass-plugin={training_plugin(toolchain)}")
    with server.request_folder(CompilationRunner.create(toolchain).request(policy)) as (_, env):
        process.run(command, cwd=source.parent, env=env)
    return binary


def instructions(binary, name):
    """Returns the disassembly of one function."""
    flags = ["--no-show-raw-insn", "--no-leading-addr", f"--disassemble-symbols={name}"]
    return run("llvm-objdump-22", *flags, binary).split(f"<{name}>:\n")[1]


def output(binary, target):
    return run(*TARGETS[target].emulator, binary)


def symbols(binary):
    return run("llvm-nm-22", binary)
