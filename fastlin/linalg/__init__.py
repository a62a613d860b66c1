"""Linear algebra in float64 and double-double, with no knowledge of regression."""
