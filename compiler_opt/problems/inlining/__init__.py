"""Inlining for size."""
