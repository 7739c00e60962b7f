"""Benchmark signals from GNU Radio. They share no code with rfgrn, and no shipped model trains on them.

These modules run under the Python that has GNU Radio, which may be as old as 3.11.
"""
