"""One column, from any library, as numbers or as labels."""
