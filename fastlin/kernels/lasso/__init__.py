"""Least squares with an L1 penalty or with signs constrained, on the moments."""
