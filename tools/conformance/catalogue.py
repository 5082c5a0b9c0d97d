"""The suite's own programs. A recipe returns None for a configuration that it does not suit."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conformance import shapes
from conformance.machines import Configuration
from conformance.program import Library, Program

Recipe = Callable[[Configuration, int], Program | None]

_SOURCES = Path(__file__).with_name("programs")
_NUM_SHAPES = 36
_SECTIONS = ("-ffunction-sections", "-fdata-sections")
# Some transformations wait for unwind tables that need be right only at calls.
_AT_CALLS_ONLY = "-fno-asynchronous-unwind-tables"
_CONVENTIONS = {
    "x86": ("preserve_most", "preserve_all", "ms_abi", "regcall"),
    "aarch64": ("aarch64_vector_pcs", "preserve_most", "aarch64_vector_pcs", "preserve_all"),
    "i386": ("fastcall", "stdcall", "regparm(3)"),
    "arm": ('pcs("aapcs")', "swiftcall"),
    "thumb-1": ('pcs("aapcs")', "swiftcall"),
}
# Those that a prologue would otherwise save. The seed picks one.
# RISC-V's x9 will not do: LLVM takes it as the base pointer, reserved or not.
_RESERVED = {
    "aarch64": ("x20", "x21", "x23"),
    "arm": ("r9",),
    "thumb-1": ("r9",),
    "riscv": ("x18", "x19"),
}


def assemble(
    configuration: Configuration,
    *steered: str,
    fixed: tuple[str, ...] = (),
    texts: dict[str, str] | None = None,
    flags: tuple[str, ...] = (),
    **fields: Any,
) -> Program:
    """Returns a program with the harness. Its sources are in `texts`, or else in programs/."""
    if fields.get("is_standalone") or not configuration.machine.has_os:
        fixed += ("start.c",)
    fixed += ("harness.c",)
    texts = texts or {}
    names = {"harness.h", *steered, *fixed, *(each.source for each in fields.get("libraries", ()))}
    files = {name: (_SOURCES / name).read_text() for name in names - set(texts)} | texts
    flags += (f"-DMINIMAL_SIZE={int(configuration.level == 'Oz')}",)
    return Program(files, steered, fixed, flags, **fields)


def _written(*steered: str, **fields: Any) -> Recipe:
    return lambda configuration, seed: assemble(configuration, *steered, **fields)


def _lean_written(source: str, configuration: Configuration, seed: int) -> Program:
    """The seed says whether there are frame pointers and debug information."""
    flags = (*_SECTIONS, _AT_CALLS_ONLY, "-fno-unwind-tables")
    flags += ("-fomit-frame-pointer",) if seed % 2 else ("-fno-omit-frame-pointer", "-g")
    return assemble(configuration, source, flags=flags, link_flags=("-Wl,--gc-sections",))


def _generated(
    configuration: Configuration,
    seed: int,
    features: shapes.Features,
    flags: tuple[str, ...] = (),
    **fields: Any,
) -> Program:
    suffix = "cpp" if features.exceptions else "c"
    source, driver = f"shapes.{suffix}", f"driver.{suffix}"
    texts = {
        source: shapes.generate(
            features, _NUM_SHAPES, f"{configuration} {features} {flags} {seed}"
        ),
        driver: (_SOURCES / "driver.c").read_text(),
        "shapes.h": (_SOURCES / "shapes.h").read_text(),
    }
    flags += (f"-DJUMPS={int(features.setjmp)}", f"-DUNWINDS={int(features.cleanups)}")
    flags += ("-fexceptions", "-funwind-tables") * features.cleanups
    link_flags = ("-lstdc++",) * features.exceptions + fields.pop("link_flags", ())
    return assemble(
        configuration,
        source,
        fixed=(driver,),
        texts=texts,
        flags=flags,
        link_flags=link_flags,
        **fields,
    )


def _lean(configuration: Configuration, seed: int) -> Program:
    features = shapes.Features(setjmp=True, thread_locals=configuration.machine.has_os)
    flags = (*_SECTIONS, _AT_CALLS_ONLY, "-fno-unwind-tables")
    flags += ("-fomit-frame-pointer",)
    return _generated(configuration, seed, features, flags, link_flags=("-Wl,--gc-sections",))


def _cleanups(configuration: Configuration, seed: int) -> Program | None:
    # No unwinder is packaged for RV32.
    if configuration.machine.name == "riscv32":
        return None
    features = shapes.Features(setjmp=True, cleanups=True)
    return _generated(configuration, seed, features, (_AT_CALLS_ONLY,))


def _exceptions(configuration: Configuration, seed: int, *flags: str) -> Program | None:
    if not configuration.machine.has_os:
        return None
    return _generated(configuration, seed, shapes.Features(cleanups=True, exceptions=True), flags)


def _lean_exceptions(configuration: Configuration, seed: int) -> Program | None:
    return _exceptions(configuration, seed, _AT_CALLS_ONLY, "-fomit-frame-pointer")


def _addresses(configuration: Configuration, seed: int) -> Program:
    """These are apart, as one such function keeps some transformations out of its whole file."""
    return _generated(configuration, seed, shapes.Features(addresses=True), (_AT_CALLS_ONLY,))


def _hardened(configuration: Configuration, seed: int) -> Program | None:
    own = {"x86": ["-fcf-protection"], "aarch64": ["-mbranch-protection=standard"]}
    flags = ["-fstack-protector-strong", "-fno-omit-frame-pointer", "-fPIC", "-g"]
    return _exceptions(configuration, seed, *flags, *own.get(configuration.machine.family, []))


def _conventions(configuration: Configuration, seed: int) -> Program | None:
    if conventions := _CONVENTIONS.get(configuration.machine.family):
        return _generated(configuration, seed, shapes.Features(conventions=conventions))
    return None


def _reserved_registers(configuration: Configuration, seed: int) -> Program | None:
    if registers := _RESERVED.get(configuration.machine.family):
        register = registers[seed % len(registers)]
        flags = (f"-ffixed-{register}", f'-DRESERVED="{register}"')
        return _generated(configuration, seed, shapes.Features(), flags)
    return None


def _branch_targets(configuration: Configuration, seed: int) -> Program | None:
    """QEMU enforces BTI only if every object has it, which the C library's do not."""
    if configuration.machine.family != "aarch64":
        return None
    flags, link_flags = ("-mbranch-protection=bti",), ("-Wl,-z,bti-report=error",)
    return _generated(
        configuration, seed, shapes.Features(), flags, link_flags=link_flags, is_standalone=True
    )


def _with_library(source: str, configuration: Configuration, seed: int) -> Program | None:
    if not configuration.machine.has_os:
        return None
    versions = {"libwork.so": 1, "new/libwork.so": 2, "module.so": 3}
    libraries = tuple(
        Library(path, "library.c", (f"-DVERSION={version}",))
        for path, version in versions.items()
        if source == "dynamic.c" or version == 1
    )
    link_flags = ("-Lnew", "-L.", "-lwork", "-rdynamic", "-Wl,-rpath,$ORIGIN")
    link_flags += ("-Wl,--allow-shlib-undefined",)
    return assemble(configuration, source, libraries=libraries, link_flags=link_flags)


def _placed(patterns: str, configuration: Configuration, *flags: str) -> Program:
    script = (_SOURCES / "flash.ld").read_text().replace("PLACED", patterns)
    return assemble(
        configuration,
        "flash_main.c",
        "flash_driver.c",
        texts={"flash.ld": script},
        flags=("-fno-pic", *flags),
        link_flags=("-T", "flash.ld"),
        is_standalone=True,
        has_placement=True,
    )


def _placed_by_attribute(configuration: Configuration, seed: int) -> Program:
    return _placed("*(.ram.*)", configuration, "-DBY_ATTRIBUTE")


def _placed_by_file(configuration: Configuration, seed: int) -> Program | None:
    # LTO forgets the files.
    if configuration.lto != "none":
        return None
    patterns = "flash_driver.o(.text .text.* .rodata .rodata.* .srodata*)"
    return _placed(patterns, configuration, "-ffreestanding")


def _placed_by_name(configuration: Configuration, seed: int) -> Program:
    # Stock clang's outliner would itself move code out of RAM.
    flags = (*_SECTIONS, "-mno-outline", *["-ffreestanding"] * (configuration.lto != "full"))
    return _placed("*(.text.nor_* .rodata.nor_*)", configuration, *flags)


def _canary(configuration: Configuration, seed: int) -> Program:
    flags = ("-fstack-protector-strong", "-fno-pic")
    flags += ("-mstack-protector-guard=global",) * (configuration.machine.family in ("x86", "i386"))
    return assemble(configuration, "canary.c", flags=flags, is_standalone=True)


def _signed_returns(configuration: Configuration, seed: int) -> Program | None:
    if configuration.machine.family != "aarch64":
        return None
    return assemble(configuration, "signed_returns.c", flags=("-mbranch-protection=pac-ret",))


def _call_checks(configuration: Configuration, seed: int) -> Program:
    flags = ("-fsanitize=kcfi",)
    if configuration.lto != "none" and configuration.machine.has_os:
        flags = ("-fsanitize=cfi-icall", "-fno-sanitize-ignorelist", "-fvisibility=hidden")
    return assemble(configuration, "call_checks.c", flags=flags, traps=True)


GENERATED: dict[str, Recipe] = {
    "lean": _lean,
    "cleanups": _cleanups,
    "exceptions": _exceptions,
    "lean-exceptions": _lean_exceptions,
    "addresses": _addresses,
    "hardened": _hardened,
    "conventions": _conventions,
    "reserved-registers": _reserved_registers,
    "branch-targets": _branch_targets,
}
WRITTEN: dict[str, Recipe] = {
    "asm-immediates": _written("asm_immediates.c"),
    "asm-labels": _written("asm_labels.c"),
    "assertions": _written("assertions.c"),
    "inline-only": _written("inline_only.c"),
    "interrupts": _written("interrupts.c"),
    "identity": _written("identity.c", "identity_main.c"),
    "dynamic": functools.partial(_with_library, "dynamic.c"),
    "threads": functools.partial(_with_library, "threads.c"),
    "placed-by-attribute": _placed_by_attribute,
    "placed-by-file": _placed_by_file,
    "placed-by-name": _placed_by_name,
    "canary": _canary,
    "signed-returns": _signed_returns,
    "call-checks": _call_checks,
    "tables": _written("tables.c"),
    "contexts": functools.partial(_lean_written, "contexts.c"),
    "look-alikes": functools.partial(_lean_written, "look_alikes.c"),
    "large": _written("large.c", "large_far.c"),
}
RECIPES = GENERATED | WRITTEN
