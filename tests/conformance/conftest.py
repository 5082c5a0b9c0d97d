"""What the conformance tests share."""

import pytest

from compiler_opt.problems.inlining.runner import CompilationRunner


@pytest.fixture(scope="session")
def runner(llvm22):
    return CompilationRunner.create(llvm22, "plugin")
