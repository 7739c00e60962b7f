"""Damaged and oversized files for every parser, shared by `fuzz.py`, `fuzz_limits.py` and the tests."""
