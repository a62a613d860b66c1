"""Mini-batch steps, with one kernel for each rule."""
