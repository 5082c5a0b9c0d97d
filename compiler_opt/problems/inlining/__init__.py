"""Moved to `compiler_opt.decisions.inlining`."""
