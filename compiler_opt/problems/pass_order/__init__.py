"""Choosing the order of LLVM's passes for one module."""
