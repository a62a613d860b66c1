"""Statistics that take one pass over the rows, and that merge."""
