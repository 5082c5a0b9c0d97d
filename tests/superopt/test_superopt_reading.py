"""Reading what compilers and people write."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import superopt_hardware as hardware
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.problems.superopt import registers
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.job import InputFile
from compiler_opt.problems.superopt.lowering import parse_program
from compiler_opt.problems.superopt.program import format_body, format_program
from compiler_opt.problems.superopt.registers import format_set, parse_set
from compiler_opt.problems.superopt.source import AssemblyError, Source

FUNCTIONS = Path(__file__).with_name("functions.c")


def lowered(text):
    return format_program(parse_program(text)).replace("\n", "; ")


@pytest.fixture(scope="module")
def signatures(llvm22):
    compiled = InputFile(llvm22, FUNCTIONS, cflags=["-O1"])
    return {name: compiled.job(name).target for name in compiled.source.names()}


@pytest.mark.parametrize(
    ("name", "def_in", "live_out"),
    [
        ("narrow", "{ %edi %esi %edx }", "{ %ax }"),
        ("divide", "{ %rdi %esi %edx }", "{ %rax }"),
        ("overflows", "{ %edi %esi }", "{ %al }"),
        ("both", "{ %rdi %rsi }", "{ %rax %rdx }"),
        ("vectors", "{ %xmm0 %xmm1 }", "{ %xmm0 }"),
        ("lanes", "{ %xmm0 %edi }", "{ %eax }"),
    ],
)
def test_a_c_signature_gives_the_live_registers(signatures, name, def_in, live_out):
    target = signatures[name]
    assert (format_set(target.def_in), format_set(target.live_out)) == (def_in, live_out)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize(
    "flags", ["-O0", "-O0 -march=x86-64-v3", "-O2 -g", "-Os -march=x86-64-v3 -fcf-protection"]
)
def test_compiler_output_means_what_it_does_on_this_cpu(
    llvm22, tmp_path, signatures, compiler, flags
):
    """The CPU runs the compiler's own text, frame and all, and also the program printed back."""
    path = tmp_path / "functions.s"
    command = [compiler, *flags.split(), "-fno-stack-protector", "-S", FUNCTIONS, "-o", path]
    subprocess.run(command, check=True)
    assembly = InputFile(llvm22, path, "x86-64-v3" if "v3" in flags else "x86-64")
    engines, snippets = [], []
    for name, known in signatures.items():
        job = assembly.job(name, known.def_in, known.live_out)
        engines.append(Engine(llvm22, job.target, parse_cost("size")))
        snippets += [job.function.listing(), format_body(job.target.program, f".L{name}")]
    layout = hardware.engine_with_every_slot(llvm22).target.layout
    cases = np.zeros((len(snippets), 200, len(layout.bits)), np.uint64)
    common = slice(registers.FIRST_CELL)
    cases[:, :, common] = np.repeat([engine.reserve[:200, common] for engine in engines], 2, axis=0)
    after, faulted = hardware.run_on_cpu(llvm22, tmp_path, snippets, layout, cases)
    assert not faulted.any()
    for number, engine in enumerate(engines):
        target = engine.target
        locations, masks = list(target.outputs), np.array(list(target.outputs.values()), np.uint64)
        ours = engine.execute(target.program, engine.reserve[:200])[0][:, locations] & masks
        assert (after[2 * number : 2 * number + 2, :, locations] & masks == ours).all(), target.name


@pytest.mark.parametrize(
    ("text", "program"),
    [
        ("sall $0x10, %eax; shr %edi", "shll $16, %eax; shrl $1, %edi"),
        ("cmovl %esi, %eax; cmovnbq %rsi, %rax", "cmovll %esi, %eax; cmovaeq %rsi, %rax"),
        ("MOVZX %AH, %ECX /* a; b */ # c", "movzbl %ah, %ecx"),
        ("andl $4294967295, %eax; orb $0b11, %al", "andl $-1, %eax; orb $3, %al"),
        ("movq $0xffffffff, %rax; addl $010, %eax", "movabsq $4294967295, %rax; addl $8, %eax"),
        ("lea ( , %rdi , 4 ), %eax; imul $3, %eax", "leal (,%rdi,4), %eax; imull $3, %eax, %eax"),
        ("rep bsf %edi, %eax; rep ret", "tzcntl %edi, %eax"),
        ("pushq $7; popq %rax", "movq $7, -8(%rsp); movq -8(%rsp), %rax"),
        ("f: sub $24, %rsp; mov 32(%rsp), %eax; add $24, %rsp; ret", "movl 8(%rsp), %eax"),
        ("1: jz 1f; incl %eax; 1: retq", "je .L0; incl %eax; .L0:"),
    ],
)
def test_spellings(text, program):
    assert lowered(text) == f"{program}; ret"


def test_a_backward_jump_that_makes_no_loop_is_turned_forwards():
    text = "f: js .L3; .L2: incl %eax; ret; .L3: negl %eax; jmp .L2"
    assert lowered(text) == "js .L0; jmp .L1; .L0:; negl %eax; jmp .L1; .L1:; incl %eax; ret"


def test_rep_bsf_is_bsf_where_there_is_no_bmi():
    assert parse_program("rep bsfl %edi, %eax", features=())[0].form.mnemonic == "bsfl"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("jne .Ltop", "makes a loop"),
        ("call puts@PLT", "Calls are not supported"),
        ("jmp puts", "tail call"),
        ("jmp *%rax", "indirect"),
        ("addss %xmm0, %xmm1", "'addss' is not supported"),
        ("popcnl %edi, %eax", "Did you mean 'popcntl'"),
        ("movl (%rdi), %eax", "only memory supported is stack slots"),
        ("movl table(%rip), %eax", "only memory supported is stack slots"),
        ("leaq -8(%rsp), %rax", "takes a stack address"),
        ("movq %rdi, -4(%rsp)", "return address"),
        ("ud2", "'ud2' is not supported"),
        ("vpaddd %ymm0, %ymm1, %ymm2", "%ymm0 is not supported"),
        ("addl %rax, %ebx", "not supported with these operands"),
        ("addb $256, %al", "not supported with these operands"),
        ("inc -8(%rsp)", "operand size of 'inc' is unclear"),
        ("mov eax, edi", "Intel syntax"),
        (".byte 0x90", "directive is not supported"),
        ("movb %ah, %sil", "cannot encode"),
        ("movdqa -16(%rsp), %xmm0", "not aligned"),
        ("sete %al", "flag that may be undefined"),
    ],
)
def test_an_error_points_to_its_line(llvm22, tmp_path, line, complaint):
    path = tmp_path / "bad.s"
    path.write_text(f"f:\n.Ltop:\n\timull %edi, %eax\n\t{line}\n\tret\n")
    with pytest.raises(AssemblyError, match=rf"bad\.s:4: .*{complaint}") as caught:
        InputFile(llvm22, path).job()
    assert str(caught.value).endswith(line)


def test_a_trap_at_the_end_is_named_as_the_cause():
    with pytest.raises(AssemblyError, match="code:3: The instruction 'ud2' is not supported"):
        parse_program("f: js 1f\nret\n1: ud2\n")


def test_an_error_in_c_points_to_the_line_of_c(llvm22, tmp_path):
    path = tmp_path / "bad.c"
    path.write_text("int g(int);\nint f(int x) {\n  x += 2;\n  x = g(x);\n  return x + 1;\n}\n")
    with pytest.raises(AssemblyError, match=r"bad\.c:4: Calls are not supported"):
        InputFile(llvm22, path).job("f")


@pytest.mark.parametrize(
    ("def_in", "live_out", "complaint"),
    [("edi", "eax", "depends on %rsi"), ("rdi esi", "rax", "depends on bits of %rsi")],
)
def test_a_result_may_not_depend_on_what_def_in_leaves_out(
    llvm22, tmp_path, def_in, live_out, complaint
):
    path = tmp_path / "sum.s"
    path.write_text("leaq (%rdi,%rsi), %rax\n")
    source = InputFile(llvm22, path)
    source.job(None, parse_set("edi esi"), parse_set("eax"))
    with pytest.raises(AssemblyError, match=complaint):
        source.job(None, parse_set(def_in), parse_set(live_out))


def test_without_registers_given_every_possible_result_is_kept(llvm22, tmp_path):
    path = tmp_path / "f.s"
    path.write_text("f: movl %esi, %eax; ret\n")
    target = InputFile(llvm22, path).job().target
    assert (format_set(target.def_in), format_set(target.live_out)) == ("{ %rsi }", "{ %rax }")
    assert {2, 16, 19} <= target.preserved


def test_a_function_called_from_its_own_file_may_clobber_nothing_new(llvm22, tmp_path):
    path = tmp_path / "f.s"
    path.write_text("f: movl %esi, %ecx; movl %ecx, %eax; ret\ng: call f; ret\n")
    target = InputFile(llvm22, path).job("f", parse_set("esi"), parse_set("eax")).target
    assert set(range(16)) - target.preserved == {0, 1, registers.RSP}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_files_saved_on_windows_read_the_same(llvm22, tmp_path, encoding):
    path = tmp_path / "f.s"
    path.write_bytes("f: # café\r\n\tmovl %edi, %eax\r\n\tret\r\n".encode(encoding))
    assert InputFile(llvm22, path).job("f").target.program == parse_program("movl %edi, %eax")


def test_replacing_a_function_leaves_the_rest_of_the_file():
    text = (
        "a: ret # one\nb:\n.cfi_startproc\npush %rbx\n.cfi_offset 3, -16\n.Ltmp:\npop %rbx\nret\n"
    )
    tail = '.cfi_endproc\n.quad .Ltmp\n.ascii "ret; # kept"\n'
    replaced = Source(text + tail, "f.s").function("b").replaced_by(["NEW"])
    assert replaced == f"a: ret # one\nb:\n.cfi_startproc\n.Ltmp:\nNEW\n{tail}"


PIECES = "f: .L1: 1: .L1 1b ret jmp jz movl lea push pop leave add shl rep "
PIECES += '%eax %rsp %rbp %cl $ 8 - ( ) , ; " /* # .text'


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES.split(), " ", " ", " ", "\n", "\n"]), max_size=14))
def test_any_text_is_a_program_that_prints_stably_or_a_clear_error(pieces):
    try:
        printed = format_program(parse_program("".join(pieces)))
    except CompilerOptError as error:
        assert str(error).startswith("the code")
    else:
        assert format_program(parse_program(printed)) == printed


def test_32_bit_code_and_a_def_in_on_its_own_are_checked(llvm22, tmp_path):
    path = tmp_path / "k.c"
    path.write_text("int f(int x) { return (x - 1) & x; }")
    with pytest.raises(AssemblyError, match="only x86-64 is supported"):
        InputFile(llvm22, path, cflags=["-O2", "-m32"]).job()
    with pytest.raises(AssemblyError, match=r"depends on %rdi, which --def_in"):
        InputFile(llvm22, path).job(def_in=parse_set("esi"))
    assert InputFile(llvm22, path).job(def_in=parse_set("edi")).target.def_in == parse_set("edi")
