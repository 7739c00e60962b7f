"""The network for captures: expert features from a blind receiver, followed by a small CNN."""
