"""Open-set recognition: a split conformal test of a frame's density against the validation frames'."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rfgrn.errors import InputError

_USEFUL_SNR_DB = (0.0, 32.0)  # beyond these, a frame's features hardly change with it
_RIDGE = 30.0  # frames' worth of a belief that a standardised feature has no weight
_OWN_CURVE = 0.3  # how freely a class's curve may leave the one that all share
_OUTLIERS = 0.01  # the share of the lowest densities, which would otherwise decide the fit
_TERMS = 6  # of a quadratic in two conditions


class ExpectedDensity(nn.Module):
    """The log density that a known signal of the same class, SNR and length would have.

    Noise and shortness spread the features, so a weak or short frame has a low density even if it is of a
    known class. Taking this level off makes the open-set test conditional: as strict with a strong, long
    frame as that frame allows. SNR and length are read from the expert features, by linear regression.
    """

    weight: Tensor  # (n_values, 2)
    bias: Tensor
    curves: Tensor  # (n_classes, _TERMS)

    def __init__(self, n_values: int, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(n_values, 2))
        self.register_buffer("bias", torch.zeros(2))
        self.register_buffer("curves", torch.zeros(n_classes, _TERMS))

    def forward(self, prepared: Tensor, posterior: Tensor) -> Tensor:
        """(n, n_values) and (n, n_classes) to (n,)."""
        return ((posterior @ self.curves) * self._terms(prepared)).sum(1)

    def _terms(self, prepared: Tensor) -> Tensor:
        snr, length = (prepared @ self.weight + self.bias).clamp(-3, 3).unbind(1)
        return torch.stack(
            [torch.ones_like(snr), snr, length, snr * snr, snr * length, length * length], dim=1
        )

    def fit(
        self, prepared: Tensor, posterior: Tensor, log_density: Tensor, snr_db: Tensor, lengths: Tensor
    ) -> None:
        """Two ridge regressions, on frames whose SNR and length are known."""
        conditions = torch.stack([snr_db.clamp(*_USEFUL_SNR_DB), lengths.log()], dim=1)
        conditions = (conditions - conditions.mean(0)) / (conditions.std(0) + 1e-3)
        centre, spread = prepared.mean(0), prepared.std(0) + 1e-2
        self.weight.copy_(_ridge((prepared - centre) / spread, conditions, _RIDGE) / spread[:, None])
        self.bias.copy_(-centre @ self.weight)

        shares = torch.cat([torch.ones_like(posterior[:, :1]), _OWN_CURVE * posterior], dim=1)
        design = (shares[:, :, None] * self._terms(prepared)[:, None]).flatten(1)
        levels = log_density.clamp_min(log_density.quantile(_OUTLIERS))
        curves = _ridge(design, levels - levels.mean(), 1.0).view(-1, _TERMS)
        self.curves.copy_(curves[0] + _OWN_CURVE * curves[1:])


def _ridge(x: Tensor, y: Tensor, penalty: float) -> Tensor:
    gram = (x.T @ x).double() + penalty * torch.eye(x.shape[1], device=x.device)
    return torch.linalg.solve(gram, (x.T @ y).double()).to(x.dtype)


class OpenSetTest(NamedTuple):
    """The log density of each validation frame, and the class that the model gave it."""

    log_density: np.ndarray
    answer: np.ndarray

    def thresholds(self, false_alarm: float, n_classes: int) -> np.ndarray:
        """For each predicted class, the log density under which a share `false_alarm` of known frames fall.

        One threshold for all would spend its false alarms on the most varied class. It serves only for
        classes with too few validation frames to set their own.
        """
        n = len(self.answer)
        if not 1 / (n + 1) <= false_alarm < 1:
            raise InputError(
                f"false_alarm is {false_alarm}; give a rate under 1 and of at least {1 / (n + 1):.2g}, "
                f"the least that this model's {n:,} validation frames can vouch for"
            )

        def threshold(scores: np.ndarray, otherwise: float) -> float:
            rank = int(false_alarm * (len(scores) + 1))
            return np.sort(scores)[rank - 1] if rank else otherwise

        shared = threshold(self.log_density, self.log_density.min())
        return np.array([threshold(self.log_density[self.answer == k], shared) for k in range(n_classes)])
