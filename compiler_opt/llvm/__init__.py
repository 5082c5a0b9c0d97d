"""Finds and drives the user's LLVM tools."""
