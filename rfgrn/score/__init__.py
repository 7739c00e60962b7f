"""Finding and naming the signals in captures."""
