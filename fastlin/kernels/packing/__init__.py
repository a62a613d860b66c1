"""From the user's memory to a panel of float64 terms."""
