"""Choosing the penalty and the degree by cross-validation."""
