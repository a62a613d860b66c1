"""The lasso, the elastic net and non-negative fits."""
