"""Fitting one class's density, and storing it as tensors."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor

from rfgrn.checkpoint import Tensors
from rfgrn.errors import InputError
from rfgrn.grn.recipe import Recipe
from rfgrn.mixture.density import Mixture
from rfgrn.mixture.prior import Prior

_FIXED = 1e6  # the shape of a gamma prior so tight that no data move it
_SECONDS_A_PRODUCT = 5e-11


def fit_mixture(vectors: Tensor, recipe: Recipe, rng: np.random.Generator) -> Mixture:
    """A BNP-MFA density of `vectors`, of shape (n, n_dims)."""
    return mixture_task(vectors, recipe, rng)()


def mixture_task(vectors: Tensor, recipe: Recipe, rng: np.random.Generator) -> Callable[[], Mixture]:
    """`fit_mixture`, as a call that another process can make without importing torch."""
    from rfgrn.mixture.estimator import BNPMFA  # scikit-learn is slow to import, and scoring needs none of it

    density = BNPMFA(
        recipe.density_method,
        max_components=recipe.max_components,
        max_rank=recipe.max_rank,
        max_iter=recipe.density_iterations,
        prior=_prior(recipe),
        device="cpu",  # one class's sample is too small to gain from a GPU
        random_state=int(rng.integers(2**32)),
    )
    points = vectors.numpy()
    return lambda: density.fit(points).mixture_


def fit_seconds(n: int, n_dims: int, recipe: Recipe) -> float:
    """Roughly what a fit takes on one core."""
    return (
        _SECONDS_A_PRODUCT * n * n_dims * recipe.max_components * recipe.max_rank * recipe.density_iterations
    )


def _prior(recipe: Recipe) -> Prior:
    prior = Prior(factor_a=recipe.factor_ratio)
    if recipe.concentration is None:
        return prior
    if not recipe.concentration > 0:
        raise InputError(f"concentration is {recipe.concentration}; give a positive number, or None")
    return replace(prior, concentration=(_FIXED, _FIXED / recipe.concentration))


def at_least_noise(mixture: Mixture, variance: float) -> Mixture:
    """`mixture` with no component's noise variance under `variance`."""
    return replace(mixture, noise_variances=np.maximum(mixture.noise_variances, variance))


def compact(mixture: Mixture) -> Mixture:
    """`mixture` with its loadings, which are most of it, rounded to the float32 that a model file holds."""
    return replace(mixture, loadings=mixture.loadings.astype(np.float32).astype(float))


def mean_variance(mixtures: Sequence[Mixture]) -> float:
    """The variance per dimension of an equal blend of `mixtures`."""
    centre = np.mean([mixture.weights @ mixture.means for mixture in mixtures], axis=0)
    spreads = [
        m.weights @ (((m.means - centre) ** 2).mean(1) + (m.loadings**2).sum(2).mean(1) + m.noise_variances)
        for m in mixtures
    ]
    return float(np.mean(spreads))


def to_tensors(mixture: Mixture) -> Tensors:
    """The mixture's arrays by name."""
    return {
        field.name: torch.tensor(getattr(mixture, field.name), dtype=torch.float64)
        for field in fields(Mixture)
    }


def from_tensors(tensors: Tensors) -> Mixture:
    """The inverse of `to_tensors`."""
    return Mixture(**{name: values.double().numpy() for name, values in tensors.items()})
