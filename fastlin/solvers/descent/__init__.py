"""Gradient descent, which needs no terms x terms matrix."""
