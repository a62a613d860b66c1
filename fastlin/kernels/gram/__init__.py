"""From panels to sums of products."""
