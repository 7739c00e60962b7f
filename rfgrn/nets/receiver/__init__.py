"""The network for captures: a blind receiver measures each frame, and a small CNN reads its instruments."""
