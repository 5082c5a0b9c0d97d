"""Every form in the table, against this CPU, the assembler and llvm-mca."""

import itertools
import re
import subprocess
import types

import numpy as np
import pytest
import superopt_hardware as hardware

from compiler_opt.problems.superopt import isa
from compiler_opt.problems.superopt.isa import Kind
from compiler_opt.problems.superopt.lowering import parse_program
from compiler_opt.problems.superopt.program import (
    Instruction,
    Label,
    format_body,
    format_instruction,
)
from compiler_opt.problems.superopt.registers import FIRST_CELL, FIRST_FLAG

COMPUTING = [form for form in isa.forms() if not form.is_control and form.operation != "Nop"]
CASES, Z3_CASES = 48, 3


@pytest.fixture(scope="module")
def engine(llvm22):
    return hardware.engine_with_every_slot(llvm22)


@pytest.fixture(scope="module")
def instructions(engine):
    """Each form with each mix of operand kinds that can be encoded; more where there are few."""
    rng, chosen = np.random.default_rng(0), []
    for form in COMPUTING:
        mixes = list(itertools.product(*map(hardware.kinds_of, form.parameters)))
        counted = any(parameter.byte_immediate for parameter in form.parameters)
        for kinds in mixes * (3 if counted or len(mixes) == 1 else 1):
            if kinds.count(Kind.SLOT) < 2 and not (Kind.HIGH_BYTE in kinds and form.bits == 64):
                tries = (hardware.random_instruction(form, rng, kinds) for _ in range(50))
                chosen.append(next(i for i in tries if engine.inspect([i])[0, 0] > 0))
    return chosen


def run_everywhere(llvm22, folder, engine, programs):
    layout = engine.target.layout
    rng = np.random.default_rng(1)
    cases = rng.choice(hardware.random_states(layout, rng, 2000), (len(programs), CASES))
    bodies = [format_body(program, f".L{n}_") for n, program in enumerate(programs)]
    after, faulted = hardware.run_on_cpu(llvm22, folder, bodies, layout, cases)
    columns = zip(programs, cases, after, faulted, strict=True)
    return [types.SimpleNamespace(program=p, cases=c, after=a, faulted=f) for p, c, a, f in columns]


@pytest.fixture(scope="module")
def runs(llvm22, tmp_path_factory, engine, instructions):
    folder = tmp_path_factory.mktemp("cpu")
    return run_everywhere(llvm22, folder, engine, [(i,) for i in instructions])


def undefined_flags(engine, instruction):
    bits = int(engine.inspect([instruction])[0, 2])
    return {FIRST_FLAG + n for n in range(5) if bits >> n & 1}


def test_interpreter_agrees_with_this_cpu_on_every_form(engine, runs):
    assert {run.program[0].form for run in runs} == set(COMPUTING)
    assert 0.2 < np.mean([r.faulted for r in runs if r.program[0].form.operation == "Idiv"]) < 0.9
    wrong = []
    for run in runs:
        after, faulted = engine.execute(run.program, run.cases)
        differs = (after != run.after)[~run.faulted].any(axis=0)
        differing = set(np.flatnonzero(differs)) - undefined_flags(engine, run.program[0])
        if differing or (faulted != run.faulted).any():
            wrong.append((format_instruction(run.program[0]), differing))
    assert not wrong, str(wrong)


def test_z3_model_agrees_with_this_cpu_on_every_form(engine, runs):
    wrong = []
    for run in runs:
        (instruction,) = run.program
        # Of a division, cases that fault and cases that do not.
        order = np.argsort(run.faulted, kind="stable")
        for n in [*order[:8], *order[-8:]] if run.faulted.any() else range(Z3_CASES):
            values, faulted = hardware.run_in_z3(engine.target.layout, run.program, run.cases[n])
            may_be_open = undefined_flags(engine, instruction)
            if instruction.form.operation in ("Bsf", "Bsr"):
                may_be_open.add(instruction.operands[1].number)
            differing = [
                location
                for location, (ours, real) in enumerate(
                    zip(values, run.after[n].tolist(), strict=True)
                )
                if ours != real and not (ours is None and location in may_be_open)
            ]
            if faulted != run.faulted[n] or (differing and not faulted):
                wrong.append((format_instruction(instruction), differing))
    assert not wrong, str(wrong)


def random_branching_program(rng, instructions):
    """Straight-line code with forward jumps, each just after a comparison."""
    compares = [i for i in instructions if i.form.family == "cmp*"]
    branches = [form for form in isa.forms() if form.operation == "Branch"]
    plain = [i for i in instructions if not i.form.flags_read and "iv" not in i.form.operation]
    blocks = []
    for label in range(4):
        block = [Instruction(isa.form_named(".label"), (Label(label),))]
        block += [plain[n] for n in rng.integers(len(plain), size=2)]
        later = (Label(int(rng.integers(label + 1, 5))),)
        block += [compares[rng.integers(len(compares))], Instruction(rng.choice(branches), later)]
        exits = [Instruction(isa.form_named("jmp"), later), Instruction(isa.form_named("ret"))]
        blocks += block + [exits[n] for n in rng.integers(8, size=1) if n < 2]
    return (*blocks, Instruction(isa.form_named(".label"), (Label(4),)))


def test_branches_run_as_on_this_cpu(llvm22, tmp_path, engine, instructions):
    rng = np.random.default_rng(2)
    usable = [i for i in instructions if i.form.operation not in ("Bsf", "Bsr")]
    programs = [random_branching_program(rng, usable) for _ in range(40)]
    jumps = {i.form for program in programs for i in program if i.form.is_control}
    assert jumps == {form for form in isa.forms() if form.is_control}
    for run in run_everywhere(llvm22, tmp_path, engine, programs):
        assert (engine.execute(run.program, run.cases)[0] == run.after).all()
        for case, after in zip(run.cases[:2], run.after, strict=False):
            assert hardware.run_in_z3(engine.target.layout, run.program, case)[0] == after.tolist()


def test_a_flag_is_undefined_only_where_the_manual_says_so(engine):
    def undefined(text):
        locations = undefined_flags(engine, parse_program(text)[0])
        return " ".join(f for n, f in enumerate(isa.FLAGS, FIRST_FLAG) if n in locations)

    assert len(isa.FLAGS) == FIRST_CELL - FIRST_FLAG
    assert undefined("imull %esi, %edi") == "pf zf sf"
    assert undefined("shll $1, %edi") == ""
    assert undefined("shll $2, %edi") == undefined("shll %cl, %edi") == "of"
    assert undefined("shrb $9, %al") == "cf of"
    assert undefined("andnl %esi, %edi, %eax") == "pf"


def test_printed_instructions_read_back_the_same(instructions):
    texts = [format_instruction(instruction) for instruction in instructions]
    assert [format_instruction(parse_program(text)[0]) for text in texts] == texts


def test_sizes_are_the_assemblers(llvm22, engine, instructions):
    text = "\n".join(map(format_instruction, instructions)) + "\n"
    command = [llvm22.tool("llvm-mc"), "-triple=x86_64", "-show-encoding"]
    listing = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    real = [len(found.split(",")) for found in re.findall(r"encoding: \[(.*)\]", listing)]
    wrong = [
        (format_instruction(instruction), ours, size)
        for instruction, ours, size in zip(
            instructions, engine.inspect(instructions)[:, 0], real, strict=True
        )
        # llvm-mc saves a byte of VEX prefix by swapping operands, which the GNU assembler does not.
        if ours != size and not (instruction.form.encoding == "vex2" and ours == size + 1 == 5)
    ]
    assert not wrong, str(wrong)


def test_latencies_are_those_of_llvm_mca(llvm22, instructions):
    def typical(instruction):
        """The table has one latency a row, and leaves out the cases that Skylake treats apart."""
        form, text = instruction.form, format_instruction(instruction)
        special = re.search(r"\(%rsp\)|%cl,|(ro[lr].\s\$1,)|(adc|sbb).\s\$", text)
        distinct = len(set(instruction.operands[:2])) == len(instruction.operands[:2])
        return distinct and not special and form.flags_read != {"cf", "zf"}

    chosen = list({i.form: i for i in instructions if typical(i)}.values())
    command = [llvm22.tool("llvm-mca"), "-mtriple=x86_64", "-mcpu=skylake", "-iterations=1"]
    text = "\n".join(map(format_instruction, chosen)) + "\n"
    report = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    real = re.findall(r"^ \d+ +(\d+) +\d+\.\d\d ", report, re.MULTILINE)
    wrong = {
        (i.form.mnemonic, n) for i, n in zip(chosen, real, strict=True) if i.form.latency != int(n)
    }
    assert len(chosen) > 330
    assert not wrong, str(wrong)
