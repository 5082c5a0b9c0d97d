"""The random check of policies tells the machine verifier's objections from other failures."""

import csmith_policies
import pytest

from compiler_opt.core.errors import ProcessError
from compiler_opt.llvm import process


def failure_of(llvm, folder, instructions):
    body = "".join(f"    {line}\n" for line in [*instructions, "RET64"])
    source = folder / "f.mir"
    source.write_text(f"---\nname: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n{body}...\n")
    with pytest.raises(ProcessError) as caught:
        process.run([llvm.tool("llc"), "-mtriple=x86_64", "-run-pass=machineverifier", source])
    return caught.value


@pytest.mark.parametrize("length", [0, 100])
def test_an_objection_is_known_in_a_function_of_any_length(llvm22, tmp_path, length):
    reads_undefined = [*["NOOP"] * length, "$eax = MOV32rr $ebx"]
    assert csmith_policies.verifier_objects(failure_of(llvm22, tmp_path, reads_undefined))


def test_another_failure_is_no_objection(llvm22, tmp_path):
    assert not csmith_policies.verifier_objects(failure_of(llvm22, tmp_path, ["NO_SUCH_OPCODE"]))
