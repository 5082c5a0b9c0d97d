"""Captures a build's modules as a corpus."""

from __future__ import annotations

from compiler_opt.cli import common_flags
from compiler_opt.corpus.extract import extract_database

common_flags.define_path("input", "The build's compile_commands.json.")
common_flags.define_path("output_dir", "Where to write the corpus.")
common_flags.define_clang_path()
common_flags.define_executor()


def run(arguments: list[str]) -> None:
    database, output_dir = common_flags.path("input"), common_flags.path("output_dir")
    with common_flags.executor() as executor:
        report = extract_database(database, output_dir, common_flags.toolchain(), executor)
    for skipped in report.skipped:
        print(f"Left out {skipped.entry}: {skipped.reason}")
    print(f"Captured {len(report.modules)} modules in {output_dir}.")
