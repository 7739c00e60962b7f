"""Recordings from a receiver, opened lazily."""
