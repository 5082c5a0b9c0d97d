"""The reward comparison, IR2Native and `explain`, each with its report."""
