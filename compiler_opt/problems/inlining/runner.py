"""The released name of `compiler_opt.decisions.inlining.runner`."""

from compiler_opt.decisions.inlining.runner import CompilationRunner, Compiled

__all__ = ["CompilationRunner", "Compiled"]
