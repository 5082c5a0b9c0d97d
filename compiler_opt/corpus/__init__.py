"""Captures and reads the modules of a build."""
