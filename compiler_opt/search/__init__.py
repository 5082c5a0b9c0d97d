"""Searches that improve one program directly."""
