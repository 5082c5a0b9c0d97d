"""Inlining for size, as a problem for reinforcement learning."""
