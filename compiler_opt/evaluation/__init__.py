"""Judges a policy by the linked binary."""
