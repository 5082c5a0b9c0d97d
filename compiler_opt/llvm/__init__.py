"""Finds the user's LLVM tools, and runs them."""
