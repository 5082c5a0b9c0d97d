"""Turns measured sizes into what a learner is paid."""
