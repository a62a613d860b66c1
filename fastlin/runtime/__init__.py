"""What a computation runs on: threads, memory and a progress bar."""
