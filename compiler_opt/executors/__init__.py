"""Ways to run compile jobs in parallel."""
