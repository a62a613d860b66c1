"""Many small fits at once, with one fit in each SIMD lane."""
