"""How sure a fit is: covariances, tests and intervals."""
