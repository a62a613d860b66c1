"""Taking factors out of the normal equations, however many levels they have."""
