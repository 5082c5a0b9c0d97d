"""Searches for the pass sequence that makes a module smallest."""
