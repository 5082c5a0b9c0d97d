"""What the commands do, as functions that take a config and return a result."""
