"""The model of a link allows for what a real one dropped and folded."""

import pytest
from tuned_programs import Built, with_rules

from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.core.deadline import NEVER
from compiler_opt.evaluation.objective import Objective
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.rules import name_key
from compiler_opt.search.decisions.inlining.kind import Inlining
from compiler_opt.search.link_model import LinkModel
from compiler_opt.search.probe import probing
from compiler_opt.search.program import Program
from compiler_opt.workflows.project import ProjectConfig

_SOURCE = """
volatile int r[8];
#define BODY(k) { r[0] = x; r[1] = x + k; r[2] = x * 9; r[3] = x + 3; return r[4] + r[x]; }
int called(int x) BODY(1)
int unused(int x) BODY(2)
int pointed_at(int x) BODY(4)
static int shared(int x) BODY(5)
int (*volatile pointer)(int) = pointed_at;
__attribute__((noinline)) int twin(int x) { return shared(x) + shared(r[6]); }
__attribute__((noinline)) int other_twin(int x) { return shared(x) + shared(r[6]); }
int main(void) {
  return called(r[1]) + called(r[2]) + pointed_at(r[3]) + pointer(0) + twin(1) + other_twin(2);
}
"""
_NAMES = {"main", "called", "unused", "pointed_at", "twin", "other_twin", "a.c:shared"}


@pytest.fixture(scope="module")
def counted(llvm22, tmp_path_factory):
    """Returns the functions that cost bytes under some rules: by the model, and in a real link."""
    folder = tmp_path_factory.mktemp("modelled")
    built = Built(folder, llvm22, {"a.c": _SOURCE})
    project = ProjectConfig(
        built.corpus.root, link_command=built.link_command, link_dir=built.tree
    ).load()
    program = Program(project.builder(InlineExecutor()), built.corpus, Objective(), folder)
    (baseline,) = program.link([None], NEVER)
    kind = Inlining(project.runner, with_rules(), InlinerFlag.LOG_NAMES)
    with probing(kind, baseline.units[0]) as prober:
        start = prober.probe(with_rules().rules)
        model = LinkModel(start, baseline.functions, program.collects_garbage)

        def count(*rules):
            sizes = model(prober.probe(with_rules(*rules).rules)).sizes
            (linked,) = program.link([with_rules(*rules)], NEVER)
            real = {name for name, f in linked.functions.items() if f.size and not f.is_folded}
            return {name for name in _NAMES if sizes.get(name_key(name))}, real

        yield count


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([], "main called pointed_at a.c:shared"),
        (["main inline called"], "main pointed_at a.c:shared"),
        (["main inline pointed_at"], "main called pointed_at a.c:shared"),
    ],
)
def test_dropped_and_folded_functions_cost_nothing(counted, rules, expected):
    assert counted(*rules) == (set(expected.split()),) * 2


def test_a_folded_function_costs_bytes_once_it_differs_from_its_twin(counted):
    modelled, real = counted("twin inline a.c:shared")
    assert "twin" in modelled & real
    # Its twin was there before too, so it is no part of the change.
    assert real - modelled == {"other_twin"}
