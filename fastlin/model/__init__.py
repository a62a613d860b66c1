"""What is minimised, and what a solver returns."""
