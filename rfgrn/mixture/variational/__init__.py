"""Variational inference for BNP-MFA.

From the bottom up: `points` holds the data and `scatter` summarises a component's share of them;
`posterior` and `state` turn summaries into the bound, and `predictive` into a density and the score to
expect of it; `steps` and `moves` raise either objective; `search` and `stream` decide when.
"""
