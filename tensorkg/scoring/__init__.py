"""The algebra of each model family, and the ranks of answers. All in positions, not labels."""
