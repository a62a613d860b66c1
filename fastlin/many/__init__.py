"""Many fits at once: one for each group, or for each trailing window."""
