"""Numba kernels. They take arrays and scalars, and know nothing of names, files or estimators."""
