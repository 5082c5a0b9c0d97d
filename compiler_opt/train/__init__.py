"""The training loop, and one module per algorithm."""
