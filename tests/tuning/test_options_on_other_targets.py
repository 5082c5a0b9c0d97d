"""Options for RISC-V and Arm, in programs that have no library and run under qemu-user."""

import dataclasses
import re

import pytest
from tuned_programs import FLAGS, LLD, compile_under, run, with_rules

from compiler_opt.compiler import server
from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.compiler.request import Request
from compiler_opt.llvm.process import DEFAULT_LIMITS
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.probe import Known, measure_code

SAVE_RESTORE = with_rules("* option save-restore", "* placement default")
SPARE_LOOPS = with_rules("* option spare-loops", "* placement default")

RV32 = ["--target=riscv32-unknown-elf", "-march=rv32imac"]
RV32_UNCOMPRESSED = ["--target=riscv32-unknown-elf", "-march=rv32im"]
RV64 = ["--target=riscv64-unknown-elf", "-march=rv64gc", "-mabi=lp64d"]

_START = r"""
static long linux_call(long number, long first, long second, long third) {
#if defined(__riscv)
  register long n asm("a7") = number, a asm("a0") = first, b asm("a1") = second,
                c asm("a2") = third;
  asm volatile("ecall" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
#elif defined(__aarch64__)
  register long n asm("x8") = number, a asm("x0") = first, b asm("x1") = second,
                c asm("x2") = third;
  asm volatile("svc 0" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
#else
  register long n asm("r3") = number, a asm("r0") = first, b asm("r1") = second,
                c asm("r2") = third;
  asm volatile("push {r7}; mov r7, r3; svc 0; pop {r7}"
               : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
#endif
  return a;
}
#ifdef __arm__
enum { WRITE = 4, EXIT = 1 };
#else
enum { WRITE = 64, EXIT = 93 };
#endif
__attribute__((noinline)) long show(unsigned value) {
  char line[9];
  for (int i = 0; i < 8; i++) line[i] = "0123456789abcdef"[value >> (28 - 4 * i) & 15];
  line[8] = '\n';
  return linux_call(WRITE, 1, (long)line, 9);
}
void program(void);
void _start(void) { program(); linux_call(EXIT, 0, 0, 0); }
"""


def build(policy, toolchain, folder, source, flags):
    """Links `source` with the start-up code alone. Returns the path of the binary."""
    objects = []
    for name, text in [("start", _START), ("program", source)]:
        (folder / f"{name}.c").write_text(text)
        objects.append(folder / f"{name}.o")
        objects[-1].write_bytes(compile_under(policy, toolchain, folder / f"{name}.c", *flags))
    link = [toolchain.clang, *FLAGS, *flags, *LLD, "-nostdlib", "-static", "-Wl,--emit-relocs"]
    request = Request()
    if policy:
        link.append(f"-Wl,--load-pass-plugin={training_plugin(toolchain)}")
        request = CompilationRunner.create(toolchain).request(policy)
    binary = folder / ("ruled" if policy else "stock")
    binary.write_bytes(server.run_once([*link, *map(str, objects)], request, DEFAULT_LIMITS)[0])
    binary.chmod(0o755)
    return binary


def listings(path):
    """Returns each function's instructions and relocations."""
    parts = re.split(r"^\w+ <([^.].*)>:$", run("llvm-objdump-22", "-dr", path), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _saving(count):
    """A function that keeps `count` values across a call, and so needs as many saved registers.

    Its last argument is on the stack, so it is found only if the frame has the size expected.
    """
    values = [f"v{i}" for i in range(count)]
    return f"""
    __attribute__((noinline)) long saves_{count}(EIGHT(long), long last) {{
      {"".join(f"long {name} = seven;" for name in values)}
      show(*(volatile long *)&last);
      {"".join(f"show({name});" for name in values)}
      return show({count}) + 1;
    }}"""


_EVERY_SIZE = f"""
#define EIGHT(x) x, x, x, x, x, x, x, x
#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11)
#define SET(i) register long s##i asm("s" #i) = 0x100 + i; asm volatile("" : "+r"(s##i));
#define SHOW(i) asm volatile("" : "+r"(s##i)); show(s##i);
long show(unsigned);
volatile long seven = 7;
{"".join(map(_saving, range(13)))}
long (*volatile each[])(EIGHT(long), long) = {{{", ".join(f"saves_{n}" for n in range(13))}}};
volatile int next;
void program(void) {{
  for (; next < 13; next++) {{
    EACH(SET)
    show(each[next](EIGHT(0), 0xabc));
    EACH(SHOW)
  }}
}}
"""


@pytest.mark.parametrize(
    ("emulator", "flags"),
    [
        ("qemu-riscv32", RV32),
        ("qemu-riscv64", RV64),
        ("qemu-riscv32", [*RV32_UNCOMPRESSED, "-flto"]),
        ("qemu-riscv64", [*RV64, "-flto=thin"]),
    ],
    ids=["rv32", "rv64", "rv32-uncompressed-lto", "rv64-thin-lto"],
)
def test_save_restore_needs_no_library_for_a_frame_of_any_size(llvm22, emulator, flags, tmp_path):
    # So that the outliner leaves each function its own epilogue.
    flags = [*flags, "-std=gnu23", "-mno-outline"]
    stock, ruled = (build(p, llvm22, tmp_path, _EVERY_SIZE, flags) for p in (None, SAVE_RESTORE))
    code = listings(ruled)
    for count in range(13):
        called = re.findall(r"R_RISCV_\w+\s+(__riscv_\w+)", code[f"saves_{count}"])
        assert called == [f"__riscv_save_{count}", f"__riscv_restore_{count}"]

    kept = [0x100 + i for i in range(12)]
    expected = [value for n in range(13) for value in (0xABC, *[7] * n, n, 10, *kept)]
    processor = ["-cpu", "rv32,c=false"] if "-march=rv32im" in flags else []
    for binary in (stock, ruled):
        assert [int(line, 16) for line in run(emulator, *processor, binary).split()] == expected
    # The header's flags hold the ABI.
    headers = [run("llvm-readelf-22", "-h", binary) for binary in (stock, ruled)]
    assert len({re.search("Flags:.*", header)[0] for header in headers}) == 1


# The last argument is on the stack, so the call that was to be a tail call has an exit of its own.
_TWO_EXITS = """
#define KEPT __attribute__((noinline))
long show(unsigned);
KEPT void nine(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
  show(a + b + c + d + e + f + g + h + i);
  asm volatile("");
}
KEPT void maybe(int flag) { show(0); if (flag) nine(1, 2, 3, 4, 5, 6, 7, 8, 9); }
volatile int flags[] = {0, 1};
void program(void) { maybe(flags[0]); maybe(flags[1]); show(7); }
"""


@pytest.mark.parametrize(("emulator", "flags"), [("qemu-riscv32", RV32), ("qemu-riscv64", RV64)])
def test_a_branch_to_a_shared_epilogue_keeps_the_register_that_it_tests(
    llvm22, emulator, flags, tmp_path
):
    binary = build(SAVE_RESTORE, llvm22, tmp_path, _TWO_EXITS, flags)
    assert "__riscv_restore_1" in listings(binary)["maybe"]
    assert [int(line, 16) for line in run(emulator, binary).split()] == [0, 0, 45, 7]


def test_so_does_one_from_the_builds_own_save_restore_under_any_rule(llvm22, tmp_path):
    # A library's routines, for ra and s0.
    routines = """asm("__riscv_save_0: __riscv_save_1: addi sp, sp, -16; sw ra, 12(sp);"
        "sw s0, 8(sp); jr t0; __riscv_restore_0: __riscv_restore_1: lw ra, 12(sp); lw s0, 8(sp);"
        "addi sp, sp, 16; ret; .globl __riscv_save_0, __riscv_save_1, __riscv_restore_0,"
        "__riscv_restore_1");"""
    source = _TWO_EXITS + routines
    binary = build(SPARE_LOOPS, llvm22, tmp_path, source, [*RV32, "-msave-restore"])
    assert [int(line, 16) for line in run("qemu-riscv32", binary).split()] == [0, 0, 45, 7]


def test_save_restore_is_left_off_where_llvm_lets_no_guard_in(llvm19, tmp_path):
    (source := tmp_path / "a.c").write_text(_TWO_EXITS)
    stock, ruled = (compile_under(p, llvm19, source, *RV32) for p in (None, SAVE_RESTORE))
    assert ruled == stock


def test_save_restore_can_be_measured_function_by_function(llvm22, tmp_path):
    (source := tmp_path / "a.c").write_text(_EVERY_SIZE)

    def sizes(policy):
        request = CompilationRunner.create(llvm22).request(policy)
        arguments = [*FLAGS, *RV64, "-std=gnu23", "-mno-outline", "-c", str(source)]
        with server.serving(llvm22, arguments, first=request) as compiler:
            return {
                key: code.size for key, code in measure_code(compiler, request, Known())[0].items()
            }

    before, after = sizes(with_rules("* placement default")), sizes(SAVE_RESTORE)
    assert before.keys() == after.keys()
    assert min(after.values()) > 0 and sum(after.values()) < sum(before.values())


def test_a_link_drops_the_routines_that_nothing_calls(llvm22, tmp_path):
    source = 'long show(unsigned); void program(void) { show(1); show(2); asm(""); }'
    symbols = run("llvm-nm-22", build(SAVE_RESTORE, llvm22, tmp_path, source, RV64))
    assert re.findall(r"__riscv_save_(\d+)", symbols) == ["0", "1"]


@pytest.mark.parametrize(
    ("before", "flags", "is_shared"),
    [
        ("", [], True),
        ("", ["-march=rv32ec", "-mabi=ilp32e"], False),
        ("", ["-mabi=ilp32e"], False),
        ("", ["-march=rv32im_zcmp"], False),
        ("", ["-msave-restore"], False),
        ("", ["-mno-save-restore"], False),
        ("", ["-ffixed-x18"], False),
        ("", ["-fasynchronous-unwind-tables"], False),
        ("__attribute__((patchable_function_entry(2)))", [], False),
        ("", ["-fsanitize=shadow-call-stack"], False),
        ('__attribute__((section(".ram")))', [], False),
        ('#pragma clang section text=".ram"', [], False),
        ("__attribute__((interrupt))", [], False),
        ('asm("__riscv_save_1: jr t0");', [], False),
    ],
)
def test_save_restore_is_left_off_where_it_is_unsafe_or_the_user_has_chosen(
    llvm22, before, flags, is_shared, tmp_path
):
    (source := tmp_path / "a.c").write_text(
        f"int g(void); volatile int v;\n{before}\nvoid f(void) {{ v = g() + g(); }}"
    )
    stock, ruled = (compile_under(p, llvm22, source, *RV32, *flags) for p in (None, SAVE_RESTORE))
    assert (ruled != stock) == is_shared


_REPEATED = """
long show(unsigned);
volatile unsigned cells[8] = {1, 2, 3, 4, 5, 6, 7, 8};
#define STIR(p, k) p[0] += p[1] ^ k; p[2] ^= p[3] + p[0]; p[4] -= p[5] | k; p[6] += p[7] ^ p[2];
#define DEFINE(n) \\
  __attribute__((noinline)) void loop_##n(volatile unsigned *p, volatile unsigned turns) { \\
    do { STIR(p, 5) p[1] += n; } while (--turns); } \\
  __attribute__((noinline)) void straight_##n(volatile unsigned *p) { \\
    p[7] -= p[0] & 6; p[5] ^= p[2] - p[7]; p[3] += p[4] * p[5]; p[1] ^= p[6] + n; }
DEFINE(1) DEFINE(2) DEFINE(3)
void program(void) {
  loop_1(cells, 10); straight_1(cells); loop_2(cells, 20); straight_2(cells);
  loop_3(cells, 30); straight_3(cells);
  for (int i = 0; i < 8; i++) show(cells[i]);
}
"""


def loop_of(listing):
    """Returns the instructions from the target of the one conditional branch up to that branch."""
    branch = re.search(r"\bb\.?ne\s+0x(\w+)", listing)
    return listing[listing.index(f" {branch[1]}:") : branch.start()]


@pytest.mark.parametrize(
    ("emulator", "target"),
    [("qemu-aarch64", "aarch64-none-elf"), ("qemu-arm", "thumbv7m-none-eabi")],
)
def test_spare_loops_leaves_the_outliner_only_what_is_outside_loops(
    llvm22, emulator, target, tmp_path
):
    def outlined(binary):
        code = listings(binary)
        bodies = [loop_of(code[f"loop_{n}"]) for n in (1, 2, 3)]
        bodies += [code[f"straight_{n}"] for n in (1, 2, 3)]
        return ["OUTLINED_FUNCTION" in body for body in bodies]

    flags = [f"--target={target}"]
    stock, ruled = (build(p, llvm22, tmp_path, _REPEATED, flags) for p in (None, SPARE_LOOPS))
    assert outlined(stock) == [True] * 6
    assert outlined(ruled) == [False] * 3 + [True] * 3
    assert run(emulator, ruled) == run(emulator, stock)
    assert len(set(run(emulator, ruled).split())) == 8


_CALLING = """
long show(unsigned);
#define DEFINE(n) __attribute__((noinline)) long keeps_##n(long a, long b, long c, long d) { \\
  show(a + n); show(b); show(c); show(d); return a * b + show(c ^ d); }
DEFINE(1) DEFINE(2)
void program(void) { show(keeps_1(1, 2, 3, 4)); show(keeps_2(5, 6, 7, 8)); }
"""


def test_shared_prologues_run_and_stay_inside_a_library(llvm22, llvm19, tmp_path):
    flags = ["--target=aarch64-linux-gnu", "-fPIC", "-mno-outline"]
    policy = with_rules("* option -homogeneous-prolog-epilog")
    stock, ruled = (build(p, llvm22, tmp_path, _CALLING, flags) for p in (None, policy))
    assert "OUTLINED_FUNCTION_PROLOG" in listings(ruled)["keeps_1"]
    assert run("qemu-aarch64", ruled) == run("qemu-aarch64", stock)
    run(llvm22.tool("ld.lld"), "-shared", "program.o", "-o", "library.so", cwd=tmp_path)
    exported = run("llvm-nm-22", "-D", tmp_path / "library.so")
    assert "keeps_1" in exported and "OUTLINED" not in exported
    # LLVM 19 has no way to hide them.
    assert b"OUTLINED" not in compile_under(policy, llvm19, tmp_path / "program.c", *flags)


_UNWINDING = """
extern "C" int printf(const char *, ...);
struct Noisy { int value; ~Noisy() { printf("~%d ", value); } };
#define KEPT __attribute__((noinline))
KEPT int leaf(int x) { if (x == 3) throw x; return x * 7 + 1; }
#define SAVING(name, first) KEPT int name(int a, int b, int c, double d) { \\
  int x = first(a), y = leaf(b + 10), z = leaf(c + 20), w = leaf(x + y + 99); \\
  return a + b * x + c * y + z * w + int(d * w); }
SAVING(inner, leaf)
KEPT int middle(int a) { Noisy noisy{a}; return inner(a, a + 1, a + 2, 1.5) + a; }
SAVING(outer, middle)
void start(int a, int b, int c, double d) {
  for (int i = 0, sum = 0; i < 5; printf("%d\\n", sum), i++)
    try { sum += outer(i, b, c, d); } catch (int e) { sum += e + a + b + c + int(d); }
}
"""


@pytest.mark.parametrize(
    ("is_preset", "more_functions", "protection", "is_shared"),
    [
        (False, 0, "none", True),
        (False, 0, "standard", False),
        (True, 0, "none", False),
        (True, 24, "none", True),
    ],
)
def test_shared_prologues_unwind_and_come_only_where_they_are_safe_and_pay(
    llvm22, is_preset, more_functions, protection, is_shared, tmp_path
):
    policy = with_rules("* option -homogeneous-prolog-epilog")
    if is_preset:
        policy = dataclasses.replace(with_rules(), presets={"aarch64": policy.rules.named})
    (tmp_path / "a.cpp").write_text(
        _UNWINDING + "".join(f"SAVING(more{n}, leaf)" for n in range(more_functions))
    )
    (tmp_path / "main.cpp").write_text(
        "void start(int, int, int, double); int main() { start(11, 22, 33, 44); }"
    )
    flags = ["--target=aarch64-linux-gnu", f"-mbranch-protection={protection}"]
    link = [llvm22.clang, "--driver-mode=g++", *flags, "-fuse-ld=lld"]

    def built(policy, is_library):
        model = "-fPIC" if is_library else "-fPIE"
        content = compile_under(policy, llvm22, tmp_path / "a.cpp", *flags, model)
        (tmp_path / "a.o").write_bytes(content)
        if is_library:
            # The start-up files may lack landing pads, which would turn the protection off.
            run(*link, "-shared", "-nostartfiles", "a.o", "-o", "a.so", cwd=tmp_path)
        run(*link, "main.cpp", "./a.so" if is_library else "a.o", "-o", "app", cwd=tmp_path)
        output = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "app", cwd=tmp_path)
        return b"OUTLINED_FUNCTION_PROLOG" in content, output

    expected = built(None, is_library=False)[1]
    assert built(policy, is_library=False) == (is_shared, expected)
    assert built(policy, is_library=True) == (is_shared, expected)
