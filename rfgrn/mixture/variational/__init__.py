"""Variational inference for BNP-MFA.

From the bottom up: `points` holds the data, `scatter` summarises a component's share of them,
`posterior` and `sticks` turn summaries into the bound, `ascent` and `moves` raise it, and `search`
and `stream` decide when.
"""
