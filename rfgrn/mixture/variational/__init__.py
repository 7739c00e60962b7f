"""Variational inference for BNP-MFA.

From the bottom up: `points` holds the data and `scatter` summarises a component's share of them;
`posterior` and `sticks` turn summaries into the bound, and `predictive` into a density and the score to
expect of it; `e_step`, `m_step` and `moves` raise either objective, the last with `proposals` and their
`cuts`; `search` and `stream` decide when.
"""
