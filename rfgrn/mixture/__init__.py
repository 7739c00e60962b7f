"""BNP-MFA: a Bayesian nonparametric mixture of factor analyzers."""
