"""Options for the whole program, and running -Oz again."""
