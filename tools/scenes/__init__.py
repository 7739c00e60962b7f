"""Benchmark scenes with their truth. Their generators share no code with rfgrn, and no shipped model trains
on them.
"""
