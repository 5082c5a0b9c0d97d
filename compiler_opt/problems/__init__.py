"""The optimisation problems; none imports another."""
