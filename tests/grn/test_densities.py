import numpy as np
import torch

from rfgrn import BNPMFA
from rfgrn.grn.densities import fit_mixture
from rfgrn.grn.recipe import Recipe


def test_the_recipes_priors_reach_the_mixture(monkeypatch):
    priors, fit = [], BNPMFA.fit
    monkeypatch.setattr(BNPMFA, "fit", lambda self, x: priors.append(self.prior) or fit(self, x))
    fit_mixture(torch.eye(8), Recipe(concentration=10, factor_ratio=0.1), np.random.default_rng(0))
    (shape, rate), (prior,) = priors[0].concentration, priors
    assert shape / rate == 10 and shape > 1e4 and prior.factor_a / prior.factor_b == 0.1
