"""One module per deployment format."""
