"""Finds a cheaper loop-free x86-64 sequence by stochastic search, and proves it equal."""
