"""From moments, or from repeated passes, to coefficients."""
