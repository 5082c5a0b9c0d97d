"""Flips many compiler decisions in one compile, and reads what each did from its functions."""
