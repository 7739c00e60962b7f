"""BNP-MFA: a Bayesian nonparametric mixture of factor analyzers."""

from importlib import import_module
from typing import Any

# Resolved on first use, since scoring needs the density but not scikit-learn.
_HOMES = {
    "BNPMFA": "rfgrn.mixture.estimator",
    "Mixture": "rfgrn.mixture.density",
    "Prior": "rfgrn.mixture.prior",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
