"""Dask arrays and data frames: each partition is read where it lives, and only results travel."""
