"""From columns to terms: the design matrix, which is never built whole."""
