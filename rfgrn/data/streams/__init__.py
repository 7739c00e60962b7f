"""Samples as they arrive from a pipe or a receiver."""
