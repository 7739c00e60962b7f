"""Gibbs sampling of the BNP-MFA posterior (Chen et al., 2010)."""

from rfgrn.mixture.gibbs.fit import fit_gibbs

__all__ = ["fit_gibbs"]
