"""Training a GRN. Start at `fit`."""
