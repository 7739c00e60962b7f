"""Certified robustness by randomised smoothing (Cohen, Rosenfeld and Kolter, 2019), in dB PSR.

The smoothed classifier scales a frame x to unit power, giving u, adds Gaussian noise of a fixed level, and
returns the model's likeliest label. The noise must not follow the power of x itself: the attacker changes
that power, and the theorem needs the same noise at both points. So the theorem is applied to u, and its
radius is carried back to x through the geometry of the scaling.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import special
from torch import Tensor, nn

from rfgrn.attacks.budget import L2, check_inputs, gaussian
from rfgrn.attacks.model import batch_size, call, count_classes, evaluating, outputs
from rfgrn.attacks.task import seeded
from rfgrn.errors import InputError, check_count

ABSTAIN = -1
_SELECTION_DRAWS = 64


@dataclass(frozen=True, eq=False)
class Certificate:
    """The smoothed classifier's predictions, each of which is wrong with a probability of at most `alpha`.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Indices into the model's outputs, or `ABSTAIN` where no class provably has a majority.
    radius_psr_db : ndarray of shape (n,)
        No perturbation below this PSR changes the smoothed label; -inf for an abstention.
    noise_db, n_samples, alpha, seed
        The settings of `certify`.
    """

    labels: np.ndarray
    radius_psr_db: np.ndarray
    noise_db: float
    n_samples: int
    alpha: float
    seed: int

    def holds(self, y: ArrayLike, psr_db: float) -> np.ndarray:
        """Which frames are right and certified at `psr_db`. The mean is the certified accuracy."""
        return (self.labels == torch.as_tensor(y).numpy(force=True)) & (self.radius_psr_db > psr_db)


def certify(
    model: nn.Module,
    x: Tensor,
    *,
    noise_db: float,
    n_samples: int = 1000,
    alpha: float = 0.001,
    seed: int = 0,
) -> Certificate:
    """Classify each frame by a vote under noise, and bound the perturbation that could change the vote.

    Parameters
    ----------
    model : nn.Module
        It is given frames of unit power plus noise, so it should normalise its inputs itself.
    x : Tensor of shape (n, 2, length)
    noise_db : float
        The smoothing noise's power over the frame's. More noise allows larger radii and costs accuracy.
    n_samples : int
        Votes per frame. A few more, drawn apart, choose the class that is voted on.
    alpha : float
        The chance that a frame's certificate is wrong.
    seed : int

    Returns
    -------
    Certificate

    Examples
    --------
    >>> model = nn.Flatten()  # I is the score of class 0, and Q that of class 1
    >>> x, y = torch.tensor([[[1.0], [0.8]]]), [0]
    >>> certify(model, x, noise_db=-30).holds(y, psr_db=-30)
    array([ True])
    """
    check_inputs(x)
    check_count(1, n_samples=n_samples)
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha}; give a probability between 0 and 1, such as 0.001")
    if not math.isfinite(noise_db):
        raise InputError(f"noise_db is {noise_db}; give a finite number, such as -10")
    if (L2.size(x) == 0).any():
        raise InputError("x holds an all-zero frame, which has no power to measure against; leave it out")
    length = x[0].numel() / x.shape[1]
    unit_power = L2.steepest(x.detach()) * math.sqrt(length)
    relative_sigma = 10 ** (noise_db / 20) / math.sqrt(x[0].numel())  # of one value, over the norm of u
    sigma, generator = relative_sigma * math.sqrt(length), seeded(seed, x)
    with evaluating(model):
        labels = _votes(model, unit_power, sigma, _SELECTION_DRAWS, generator).argmax(1)
        votes = _votes(model, unit_power, sigma, n_samples, generator)[np.arange(len(x)), labels]
    share = _clopper_pearson_lower(votes, n_samples, alpha)
    sure = share > 0.5
    radius_psr_db = np.full(len(x), -np.inf)
    radius_psr_db[sure] = _psr_db_of_chord(relative_sigma * special.ndtri(share[sure]))
    return Certificate(np.where(sure, labels, ABSTAIN), radius_psr_db, noise_db, n_samples, alpha, seed)


def _votes(model: nn.Module, x: Tensor, sigma: float, draws: int, generator: torch.Generator) -> np.ndarray:
    """Each class's wins in `draws` noisy copies of each frame, of shape (n, n_classes). NaN wins none."""
    votes = torch.zeros(len(x), count_classes(model, x), dtype=torch.long, device=x.device)
    total, size = len(x) * draws, batch_size(x)
    for first in range(0, total, size):
        rows = torch.arange(first, min(first + size, total), device=x.device) // draws
        copies = x[rows]
        best = outputs(partial(call, model), copies.add_(gaussian(copies, generator), alpha=sigma)).max(1)
        votes.index_put_((rows, best.indices), (~best.values.isnan()).long(), accumulate=True)
    return votes.cpu().numpy()


def _clopper_pearson_lower(successes: np.ndarray, trials: int, alpha: float) -> np.ndarray:
    """The exact one-sided lower confidence bound on a binomial probability."""
    bound = special.betaincinv(np.maximum(successes, 1), trials - successes + 1, alpha)
    return np.where(successes > 0, bound, 0.0)


def _psr_db_of_chord(chord: np.ndarray) -> np.ndarray:
    """The PSR below which the normalised frame moves by less than `chord` times its own norm.

    A perturbation of relative norm ρ < 1 turns the frame by at most asin(ρ), and a turn by θ moves the
    normalised frame along a chord of 2 sin(θ / 2). At ρ = 1 the frame can be cancelled, so 0 dB is the cap.
    """
    turn = 2 * np.arcsin(np.minimum(chord, math.sqrt(2)) / 2)
    return 20 * np.log10(np.sin(turn))
