"""Passes over the data: from chunks, through the kernels, to sums and predictions."""
