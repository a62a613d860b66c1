"""The dual of ridge regression, for more columns than rows: `w = Z' inv(Z Z' + alpha I) y`."""
