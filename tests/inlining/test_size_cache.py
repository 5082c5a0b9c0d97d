"""The size cache must tell apart any two functions whose code may differ."""

from compiler_opt.compiler.request import InlinerFlag, Mode, Request
from compiler_opt.compiler.server import serving
from compiler_opt.compiler.tables import Table
from compiler_opt.search.snapshot import FUNCTION

TEMPLATE = """
target triple = "x86_64-unknown-linux-gnu"
@table = hidden constant [2 x i32] [i32 1, i32 2]
declare i32 @callee(i32, ptr) nounwind
define i32 @f(i32 %x, ptr %p, float %y) minsize optsize "frame-pointer"="none" {
  %a = load i32, ptr %p, align 4, !range !0
  %b = add nsw i32 %a, %x
  %c = fdiv float %y, 3.0
  store float %c, ptr %p, align 4
  call void asm sideeffect "nop", ""()
  %d = tail call i32 @callee(i32 %b, ptr @table)
  ret i32 %d
}
!0 = !{i32 0, i32 9}
"""
CHANGES = [
    ("tail call", "notail call"),
    ('"none"', '"all"'),
    ("add nsw", "add"),
    ("fdiv", "fdiv ninf"),
    ("store float", "store volatile float"),
    ("align 4", "align 1"),
    ("i32 9}", "i32 99}"),
    ("i32 2]", "i32 3]"),
    ("hidden constant", "constant"),
    (") nounwind", ") nounwind cold"),
    ("i32 %b, ptr", "i32 inreg %b, ptr"),
    ('"nop"', '"nop; nop"'),
]


def fingerprints(toolchain, source):
    with serving(toolchain, ["-Oz", "-fPIC", "-c", str(source)]) as server:
        log = server.compile(Request(Mode.MEASURE, inliner=InlinerFlag.EXTENDED))[1]
    return tuple(log.array(Table.FUNCTIONS, FUNCTION)["fingerprint"].tolist())


def test_attributes_flags_metadata_and_constants_all_change_a_fingerprint(each_llvm, tmp_path):
    seen = []
    for old, new in [("", ""), ("", ""), *CHANGES]:
        (tmp_path / "f.ll").write_text(TEMPLATE.replace(old, new))
        seen.append(fingerprints(each_llvm, tmp_path / "f.ll"))
    assert seen[0] == seen[1]
    assert len(set(seen)) == 1 + len(CHANGES)
