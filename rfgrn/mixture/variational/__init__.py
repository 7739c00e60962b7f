"""Variational inference for BNP-MFA.

From the bottom up: `points` holds the data and `scatter` summarises a component's share of them;
`posterior` and `sticks` turn summaries into the bound; `e_step`, `m_step` and `moves` raise it; `search`
and `stream` decide when; `predictive` turns the result into a density.
"""
