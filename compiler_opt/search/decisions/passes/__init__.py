"""Which optional passes each function skips, and which it adds."""
