"""IQ frames in the frequency domain. Bins are in FFT order."""

import torch
from torch import Tensor

from rfgrn.errors import InputError

_SMOOTHING = 1 / 16  # of the sample rate: wide enough to average the periodogram of a 128-sample frame
_OVER_FLOOR = 4.0  # smoothed noise passes this multiple of its lower quartile in under 1% of bins
_UNDER_PEAK = 0.01  # an occupied band ends 20 dB below its peak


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
