"""From statistics to coefficients, with one algorithm in each file."""
