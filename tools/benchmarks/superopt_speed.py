"""Measures proposals a CPU second on 10 instructions and 32 test cases, against a unicorn loop.

Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import dataclasses
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import unicorn
from unicorn import x86_const

from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.engine import ChainConfig, Engine
from compiler_opt.problems.superopt.lowering import parse_program
from compiler_opt.problems.superopt.proposals import TRANSFORMS, PoolMaker, transform_bits
from compiler_opt.problems.superopt.registers import parse_set
from compiler_opt.problems.superopt.target import Target, cpu_features

CODE = """
movl %edi, %eax; xorl %esi, %eax; shrl $3, %eax; addl %edi, %eax; imull %esi, %eax
roll $7, %eax; cmpl %esi, %edi; cmovbl %esi, %edi; subl %edi, %eax; bswapl %eax
"""
CASES, BATCH, SECONDS = 32, 20_000, 2.0


def engine_rates(engine: Engine, walk: ChainConfig) -> tuple[float, float, float]:
    """Returns proposals, well-formed proposals and runs of all the cases, a second."""
    first_cases, before = (
        engine.active[-CASES:],
        type(engine.progress).from_buffer_copy(engine.progress),
    )
    started, batches = time.process_time(), 0
    while time.process_time() - started < SECONDS:
        # Starting over keeps the chain at 10 instructions and 32 cases.
        engine.set_active(first_cases)
        engine.restart(engine.target.program, walk, seed=(batches := batches + 1))
        engine.advance(transform_bits(TRANSFORMS), BATCH)
        assert len(engine.current()) >= 9
    seconds, after = time.process_time() - started, engine.progress
    runs = (after.blocks_run - before.blocks_run) * 8 / CASES
    return batches * BATCH / seconds, (after.valid - before.valid) / seconds, runs / seconds


def unicorn_rate(toolchain: Toolchain, engine: Engine) -> float:
    """Returns candidates a second. They are all the same, so making and encoding them is free."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "code.s").write_text(CODE)
        process.run([toolchain.clang, "-c", "code.s"], cwd=folder)
        copy = [toolchain.tool("llvm-objcopy"), "-O", "binary", "-j", ".text", "code.o", "-"]
        code = process.run(copy, cwd=folder).stdout
    emulator = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
    emulator.mem_map(0x1000, 0x1000)
    cases = engine.active[-CASES:]
    expected = engine.execute(engine.target.program, cases)[0][:, 0].tolist()
    started, candidates = time.process_time(), 0
    while time.process_time() - started < SECONDS:
        emulator.mem_write(0x1000, code)
        for (rsi, rdi), wanted in zip(cases[:, 6:8].tolist(), expected, strict=True):
            emulator.reg_write(x86_const.UC_X86_REG_RSI, rsi)
            emulator.reg_write(x86_const.UC_X86_REG_RDI, rdi)
            emulator.emu_start(0x1000, 0x1000 + len(code))
            assert emulator.reg_read(x86_const.UC_X86_REG_RAX) == wanted
        candidates += 1
    return candidates / (time.process_time() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang_path")
    toolchain = find_toolchain(parser.parse_args().clang_path)
    features = cpu_features(toolchain, "x86-64-v3")
    target = Target("mix", parse_program(CODE), parse_set("edi esi"), parse_set("eax"), features)
    engine = Engine(toolchain, target, parse_cost("size"), num_cases=CASES)
    rng = np.random.default_rng(0)
    walk = ChainConfig(PoolMaker(target).draw(target.program, rng, slack=2, scratch=1, bias=0))
    slow = unicorn_rate(toolchain, engine)
    print(f"unicorn loop: {slow:,.0f} candidates/s")
    rates = {}
    for name, shortcuts in (("As the search runs", True), ("Every case, always", False)):
        rates[name] = engine_rates(engine, dataclasses.replace(walk, shortcuts=shortcuts))
        proposals, valid, runs = rates[name]
        print(
            f"{name}: {proposals:,.0f} proposals/s ({proposals / slow:,.0f}x), of which "
            f"{valid:,.0f} well formed ({valid / slow:,.0f}x); {runs:,.0f} runs of {CASES} cases/s"
        )
    return int(rates["As the search runs"][0] < max(1e6, 100 * slow))


if __name__ == "__main__":
    sys.exit(main())
