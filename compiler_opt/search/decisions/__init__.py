"""The kinds of decision, and the search space of each."""
