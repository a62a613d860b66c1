"""Files on disk: finding them, and reading each format through its library."""
