"""CSV files as people save them. Each row is checked by a kernel, and parsed by a library."""
