"""Python and the plugin's C++ agree on the names and numbers that pass between them."""

import re
from pathlib import Path

import pytest

import compiler_opt
from compiler_opt.compiler import wire
from compiler_opt.compiler.request import InlinerFlag, Mode, Request, SearchTask
from compiler_opt.compiler.tables import Table
from compiler_opt.policy.policy import Policy, Safety

NATIVE = Path(compiler_opt.__file__).with_name("native")


def test_both_ends_have_the_same_tables():
    theirs = re.findall(r'"([\w.]+)"', (NATIVE / "plugin/Tables.h").read_text())
    assert theirs == [table.value for table in Table]


def test_the_plugin_reads_every_array_of_a_request_and_no_other():
    source = (NATIVE / "policy/Request.cpp").read_text()
    read = set(re.findall(r'In\.(?:number|optional|words|array<.*>)\("([\w.]+)"\)', source))
    for table in re.findall(r'In\.ruleTable\("([\w.]+)"\)', source):
        read |= {f"{table}.keys", f"{table}.actions"}
    request = Request(policy=Policy(safety=Safety()), search=SearchTask(seconds=1, end=2))
    assert set(wire.decode(request.encode())) == read


@pytest.mark.parametrize("ours", [Mode, InlinerFlag])
def test_both_ends_number_the_modes_and_flags_alike(ours):
    header = (NATIVE / "policy/Request.h").read_text()
    body = re.search(rf"enum class {ours.__name__} .*?}};", header, re.DOTALL)[0]
    entries = enumerate(re.findall(r"^  (\w+)(?: = (\d+))?,", body, re.MULTILINE))
    theirs = {name.upper(): int(value or index) for index, (name, value) in entries}
    assert theirs == {n.replace("_", ""): v for n, v in ours.__members__.items() if n != "NONE"}
