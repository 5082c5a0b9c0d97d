"""One module per command; the only layer that knows gin and flags."""
