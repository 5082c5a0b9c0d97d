"""Learns compiler policies for code size, on a stock clang."""
