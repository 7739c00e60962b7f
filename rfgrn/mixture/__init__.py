"""BNP-MFA: a Bayesian nonparametric mixture of factor analyzers."""

from rfgrn.lazy import exports

_HOMES = {
    "BNPMFA": "rfgrn.mixture.estimator",
    "Mixture": "rfgrn.mixture.density",
    "Prior": "rfgrn.mixture.prior",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
