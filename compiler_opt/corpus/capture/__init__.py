"""Captures the modules of a build, from its sources or from what it left."""
