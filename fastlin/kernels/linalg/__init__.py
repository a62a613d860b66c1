"""Factorisations and double-double arithmetic."""
