"""Damaged and oversized files for every parser, shared by the fuzzer, `limits` and the tests."""
