"""Every kind of input, as one kind of stream of chunks."""
