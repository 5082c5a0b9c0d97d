"""Captures a build's modules as a corpus. This is ml-compiler-opt's name for extract_corpus."""

from compiler_opt.cli.extract_corpus import TAKES_ARGUMENTS, run

__all__ = ["TAKES_ARGUMENTS", "run"]
