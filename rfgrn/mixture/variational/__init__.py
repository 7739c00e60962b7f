"""Variational inference for BNP-MFA.

`scatter` computes each component's sufficient statistics, and `posterior` its posterior and its predictive
density. `steps` has the E and M steps, `search` the births, merges and their schedule, and `stream` the
incremental fit.
"""
