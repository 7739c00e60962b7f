"""What an attacker may add to each example. Examples are on axis 0, and frequency bins in FFT order."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rfgrn.data.images import PIXEL_BOUNDS
from rfgrn.data.kinds import IMAGES, kind_of
from rfgrn.errors import InputError

_SMOOTHING = 1 / 16  # of the sample rate: wide enough to average the periodogram of a 128-sample frame
_OVER_FLOOR = 4.0  # smoothed noise passes this multiple of its lower quartile in under 1% of bins
_UNDER_PEAK = 0.01  # an occupied band ends 20 dB below its peak

_SLACK = 1e-5  # relative rounding error of a projection


def per_example(values: Tensor, like: Tensor) -> Tensor:
    """One value per example, shaped and typed to broadcast against `like`."""
    return values.to(like.dtype).reshape(-1, *[1] * (like.ndim - 1))


class L2:
    """Euclidean length: a limit on power."""

    @staticmethod
    def size(delta: Tensor) -> Tensor:
        # In double precision, since the squares of very small or large inputs leave float32's range.
        return torch.linalg.vector_norm(delta.flatten(1), dim=1, dtype=torch.float64)

    @classmethod
    def steepest(cls, gradient: Tensor) -> Tensor:
        """The point of the unit ball that lies furthest along `gradient`."""
        length = per_example(cls.size(gradient), gradient)
        return gradient / length.masked_fill(length == 0, 1)

    @classmethod
    def project(cls, delta: Tensor, radius: Tensor) -> Tensor:
        size = cls.size(delta)
        return delta * per_example(torch.where(size > radius, radius / size, 1), delta)


class Linf:
    """The largest magnitude of any one value: a limit on each pixel, or each of I and Q."""

    @staticmethod
    def size(delta: Tensor) -> Tensor:
        return delta.flatten(1).abs().amax(1).double()

    @staticmethod
    def steepest(gradient: Tensor) -> Tensor:
        """The point of the unit ball that lies furthest along `gradient`."""
        return gradient.sign()

    @staticmethod
    def project(delta: Tensor, radius: Tensor) -> Tensor:
        limit = per_example(radius, delta)
        return torch.minimum(torch.maximum(delta, -limit), limit)


_NORMS: dict[str, type[L2] | type[Linf]] = {"l2": L2, "linf": Linf}


@dataclass(frozen=True, eq=False)
class Budget:
    """The set of perturbations allowed for each example. Build one with `psr`, `pnr` or `eps`.

    Attributes
    ----------
    norm : {"l2", "linf"}
    radius : Tensor of shape (n,)
        The largest norm of each example's perturbation, in the units of the inputs.
    bounds : (float, float), optional
        The range of every perturbed value, such as (0, 1) for pixels.
    band : bool Tensor of shape (n, length), optional
        The frequency bins, in FFT order, that each frame's perturbation may use.

    Examples
    --------
    >>> Budget.psr(torch.ones(1, 2, 50), -20).radius
    tensor([1.], dtype=torch.float64)
    """

    norm: str
    radius: Tensor
    bounds: tuple[float, float] | None = None
    band: Tensor | None = None

    def __post_init__(self) -> None:
        if self.norm not in _NORMS:
            raise InputError(f"norm is {self.norm!r}; use one of {', '.join(_NORMS)}")
        if self.bounds is not None and not self.bounds[0] < self.bounds[1]:
            raise InputError(f"bounds are {self.bounds}; give (low, high) with low below high")
        if self.band is not None and (self.norm != "l2" or self.bounds is not None):
            raise InputError(
                "clipping spreads power out of the band; use a band with norm='l2' and no bounds"
            )

    @classmethod
    def psr(cls, x: Tensor, psr_db: ArrayLike, *, norm: str = "l2", in_band: bool = False) -> Self:
        """A budget in perturbation power over received power (signal plus noise).

        Parameters
        ----------
        x : Tensor of shape (n, 2, length)
        psr_db : float or array of shape (n,)
        norm : {"l2", "linf"}
            The L-infinity radius is the one at which a full sign step has the stated power.
        in_band : bool
            Hold each perturbation to the band that its frame's signal occupies.
        """
        check_inputs(x)
        radius = L2.size(x.detach()) * 10 ** (_one_each(psr_db, x, "psr_db") / 20)
        if norm == "linf":
            radius /= math.sqrt(x[0].numel())
        if in_band:
            require_iq(x, "in_band")
        return cls(norm, radius, band=occupied_band(x.detach()) if in_band else None)

    @classmethod
    def pnr(
        cls, x: Tensor, pnr_db: ArrayLike, snr_db: ArrayLike, *, norm: str = "l2", in_band: bool = False
    ) -> Self:
        """A budget in perturbation power over noise power: PSR = PNR / (1 + SNR).

        `pnr_db` and `snr_db` are each a number or one per frame; the rest is as in `psr`.
        """
        check_inputs(x)
        received_over_noise_db = 10 * torch.log10(1 + 10 ** (_one_each(snr_db, x, "snr_db") / 10))
        return cls.psr(x, _one_each(pnr_db, x, "pnr_db") - received_over_noise_db, norm=norm, in_band=in_band)

    @classmethod
    def eps(
        cls, x: Tensor, eps: ArrayLike, *, norm: str = "linf", bounds: tuple[float, float] | None = None
    ) -> Self:
        """A budget in the units of the inputs, such as ``8 / 255`` for images.

        `eps` is a number or one per example. By default images, of shape (n, channels, height, width),
        are bounded by 0 and 1, and nothing else is bounded.
        """
        check_inputs(x)
        radius = _one_each(eps, x, "eps")
        if (radius < 0).any():
            raise InputError(f"eps is {radius.min():g}; give a radius of zero or more")
        if bounds is not None or kind_of(x.shape[1:]) is not IMAGES:
            return cls(norm, radius, bounds)
        budget = cls(norm, radius, PIXEL_BOUNDS)
        budget.check(x)
        return budget

    def __len__(self) -> int:
        return len(self.radius)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """The budget of ``x[rows]``."""
        return replace(self, radius=self.radius[rows], band=None if self.band is None else self.band[rows])

    @property
    def ball(self) -> type[L2] | type[Linf]:
        """The norm's geometry."""
        return _NORMS[self.norm]

    def check(self, x: Tensor) -> None:
        """Refuse examples that this budget was not made for."""
        if len(self) != len(x):
            raise InputError(
                f"the budget is for {len(self)} examples but x has {len(x)}; build it from this x"
            )
        if self.radius.device != x.device:
            raise InputError(
                f"the budget is on {self.radius.device} but x on {x.device}; build it from this x"
            )
        if self.bounds is not None and (x != x.clamp(*self.bounds)).any():
            raise InputError(
                f"x runs from {x.min():g} to {x.max():g}, outside the bounds {self.bounds}; "
                "rescale it, or give Budget.eps other bounds"
            )

    def in_band(self, delta: Tensor) -> Tensor:
        """The part of `delta` that lies in the band: all of it, if there is no band."""
        return delta if self.band is None else filtered(delta, self.band)

    def full_step(self, direction: Tensor) -> Tensor:
        """The perturbation of full radius, and in band, that lies furthest along `direction`."""
        unit = self.ball.steepest(self.in_band(direction))
        return unit * per_example(self.radius, unit)

    def draw(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """A random perturbation of full radius: white within the band, or random signs for L-infinity."""
        return self.full_step(gaussian(x, generator))

    def project(self, x: Tensor, delta: Tensor) -> Tensor:
        """`delta` brought into the ball and the bounds. Sums of in-band steps need no more filtering."""
        delta = self.ball.project(delta, self.radius)
        return delta if self.bounds is None else self.apply(x, delta) - x

    def apply(self, x: Tensor, delta: Tensor) -> Tensor:
        """``x + delta``, within the bounds."""
        return x + delta if self.bounds is None else (x + delta).clamp(*self.bounds)

    def holds(self, x: Tensor, perturbed: Tensor) -> Tensor:
        """Whether each perturbed example is within the budget, up to rounding: a mask of shape (n,)."""
        delta = perturbed - x
        slack = _SLACK * self.radius + torch.finfo(x.dtype).eps * self.ball.size(x)
        holds = self.ball.size(delta) <= self.radius + slack
        if self.band is not None:
            holds &= L2.size(delta - self.in_band(delta)) <= slack
        if self.bounds is not None:
            holds &= (perturbed == perturbed.clamp(*self.bounds)).flatten(1).all(1)
        return holds


def psr_db(x: Tensor, perturbed: Tensor) -> Tensor:
    """The perturbation-to-signal ratio, 20 log10(|perturbed - x| / |x|).

    Returns
    -------
    Tensor of shape (n,)
        In dB; -inf where nothing changed.

    Examples
    --------
    >>> x = torch.ones(1, 2, 32)
    >>> psr_db(x, 1.1 * x).round().tolist()
    [-20.0]
    """
    if x.shape != perturbed.shape:
        raise InputError(f"perturbed has shape {tuple(perturbed.shape)}; give that of x, {tuple(x.shape)}")
    change = L2.size(perturbed - x)
    return 20 * torch.log10(torch.where(change == 0, 0, change / L2.size(x)))


def is_iq(x: Tensor) -> bool:
    """Whether `x` has the shape of IQ frames, (n, 2, length)."""
    return x.ndim == 3 and x.shape[1] == 2


def require_iq(x: Tensor, purpose: str) -> None:
    """Refuse inputs that are not IQ frames."""
    if not is_iq(x):
        raise InputError(f"x has shape {tuple(x.shape)}; {purpose} needs IQ frames of shape (n, 2, length)")


def to_complex(iq: Tensor) -> Tensor:
    """(n, 2, length) real to (n, length) complex."""
    return torch.complex(iq[:, 0], iq[:, 1])


def to_iq(samples: Tensor) -> Tensor:
    """(n, length) complex to (n, 2, length) real."""
    return torch.stack([samples.real, samples.imag], dim=1)


def filtered(iq: Tensor, response: Tensor) -> Tensor:
    """Frames (n, 2, length) through a cyclic filter with the frequency response (n, length)."""
    return to_iq(torch.fft.ifft(torch.fft.fft(to_complex(iq)) * response))


def power_spectrum(iq: Tensor) -> Tensor:
    """Each frame's smoothed periodogram, of shape (n, length), scaled to a peak of one."""
    length = iq.shape[-1]
    window = torch.hann_window(length + 1, dtype=torch.float64, device=iq.device)[1:]
    power = torch.fft.fft(to_complex(iq.double()) * window).abs().square()
    reach = int(length * _SMOOTHING / 2)
    wrapped = torch.nn.functional.pad(power[:, None], (reach, reach), mode="circular")
    smooth = torch.nn.functional.avg_pool1d(wrapped, 2 * reach + 1, stride=1)[:, 0]
    return (smooth / smooth.amax(1, keepdim=True)).nan_to_num(1.0).to(iq.dtype)


def occupied_band(iq: Tensor) -> Tensor:
    """The bins where each frame's signal stands above its noise, as a mask of shape (n, length).

    Where those bins hold under half of the power, the signal is too weak or too wide to delimit, and
    every bin is allowed: a guess that is too narrow would flatter the model.
    """
    power = power_spectrum(iq)
    floor = power.kthvalue(1 + iq.shape[-1] // 4, dim=1, keepdim=True).values
    band = power > (_OVER_FLOOR * floor).clamp(min=_UNDER_PEAK)
    unclear = (power * band).sum(1, keepdim=True) < power.sum(1, keepdim=True) / 2
    return band | unclear


def gaussian(like: Tensor, generator: torch.Generator) -> Tensor:
    """Standard normal values with the shape, type and device of `like`."""
    values = torch.randn(like.shape, generator=generator, dtype=like.dtype, device=generator.device)
    return values.to(like.device)


def check_inputs(x: Tensor, name: str = "x") -> None:
    """Refuse anything but a batch of finite real examples."""
    if not isinstance(x, Tensor):
        raise InputError(f"{name} is a {type(x).__name__}; convert it with torch.as_tensor")
    if x.dtype not in (torch.float32, torch.float64):
        raise InputError(
            f"{name} has type {x.dtype}; give float32 or float64, with I and Q stacked on axis 1"
        )
    if x.ndim < 2 or x.numel() == 0:
        raise InputError(f"{name} has shape {tuple(x.shape)}; give one or more examples along axis 0")
    if not torch.stack(x.detach().aminmax()).isfinite().all():
        raise InputError(f"{name} holds NaN or infinite values; leave those examples out")


def _one_each(values: ArrayLike, x: Tensor, name: str) -> Tensor:
    each = torch.as_tensor(values, dtype=torch.float64, device=x.device)
    if each.shape not in ((), (len(x),)):
        raise InputError(
            f"{name} has shape {tuple(each.shape)}; give one number, or {len(x)}: one per example"
        )
    if not each.isfinite().all():
        raise InputError(f"{name} holds NaN or infinite values; give finite numbers")
    return each.expand(len(x)).clone()
