"""Which of several clangs is used, and LLVMs that have no -Oz pipeline."""

import dataclasses
import os
import shlex

import pytest
from pass_order_programs import instructions_after

from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.problems.pass_order import oz, passes


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("installed", "chosen"), [((18, 20, 21, 23), 21), ((19, 22, 24), 22), ((18, 23, 24), 23)]
)
def test_a_tested_clang_is_preferred_and_a_newer_one_gets_one_warning(
    tmp_path, monkeypatch, caplog, installed, chosen
):
    for major in installed:
        script(tmp_path / f"clang-{major}", f"echo clang version {major}.1.0; echo Target: x86_64")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [find_toolchain().major for _ in range(2)] == [chosen, chosen]
    assert caplog.text.count("is tested with 19 to 22") == (chosen == 23)


def test_where_opt_refuses_oz_its_pipelines_are_made_from_o2(llvm22, tmp_path):
    opt = shlex.quote(llvm22.tool("opt"))
    script(tmp_path / "opt", f'case "$*" in *"<O"[sz]">"*) exit 1;; esac; exec {opt} "$@"')
    without_oz = dataclasses.replace(llvm22, clang=str(tmp_path / "clang"))
    catalogue = passes.catalogue(without_oz)
    assert catalogue.safe == passes.SAFE
    names = [*passes.SAFE, oz.CLANG_OZ, *catalogue.like_clang("-Os")[0]]
    assert instructions_after(without_oz, catalogue.pipeline(names), os.devnull) == 0
    assert "no-vectorize-forced-only" not in catalogue.text(oz.OZ)
    assert [catalogue.text(n).count("slp-vectorizer") for n in (oz.OZ, oz.CLANG_OZ)] == [0, 1]


def test_gvn_gets_llvm_23s_name_for_its_option(llvm22, tmp_path):
    refusing = f'case "$*" in *"<Oz>"* | *"<no-pre"*) exit 1;; esac; exec {llvm22.tool("opt")} "$@"'
    script(tmp_path / "opt", refusing)
    catalogue = passes.catalogue(dataclasses.replace(llvm22, clang=str(tmp_path / "clang")))
    assert catalogue.text("gvn<no-pre;no-load-pre>") == "function(gvn<no-scalar-pre;no-load-pre>)"
    assert "gvn<no-scalar-pre>" in catalogue.text("oz<no-pre>")
