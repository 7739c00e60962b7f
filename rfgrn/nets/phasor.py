"""The default network for IQ frames. Its features do not depend on the carrier phase.

A plain CNN spends most of its weights on learning each pattern at every phase. Here a complex filter
bank comes first, and the real layers see only what a turn of the carrier leaves alone: magnitudes, and
phase differences between filters. That loses coherent gain, which the harmonics win back: the length of
a weighted mean of (z/|z|)^m shows an m-fold constellation, and the layers choose the weights, so they
can pick out symbol instants and amplitude rings.

Complex numbers are pairs of real tensors throughout, since few inference engines have a complex type.
"""

import torch
from torch import Tensor, nn

N_FEATURES = 32
_TAPS, _STRIDE = 28, 4
# Starting filters, as (main lobe half-width, delay) in samples; training moves them freely. Filter k's
# phase is compared with filter k + 8's. The first four cover every timing within one stride.
_WIDTHS = (6.0, 6.0, 6.0, 6.0, 3.0, 12.0, 20.0, 2.0) * 2
_DELAYS = (-1.5, -0.5, 0.5, 1.5, 0.0, 0.0, 0.0, 0.0, 6.0, -4.0, 4.0, -6.0, 3.0, 6.0, -8.0, 2.0)
_TAP_SCALE = 4.0  # taps are stored this much larger, which slows their learning to suit their size
_COHERENT_FILTERS = 4
_RIPPLES = (4.0, 7.0)  # radians per unit of magnitude
_SQUARINGS = 3  # harmonics 1, 2, 4 and 8
_GATES = 2  # for each harmonic of each coherent filter
_SOFTENING = 0.02  # power under which a phasor shrinks, so that its gradient stays bounded
_EPSILON = 1e-3


class _FilterBank(nn.Module):
    """Complex FIR filters, decimated."""

    def __init__(self) -> None:
        super().__init__()
        time = torch.arange(_TAPS) - (_TAPS - 1) / 2 - torch.tensor(_DELAYS)[:, None]
        time = time / torch.tensor(_WIDTHS)[:, None]
        low_pass = time.sinc() * (-((time / 1.6) ** 2)).exp()
        self.real = nn.Parameter(_TAP_SCALE * low_pass / low_pass.sum(1, keepdim=True))
        self.imag = nn.Parameter(0.01 * torch.randn_like(low_pass))

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        """(n, 2, length) to real and imaginary parts of shape (n, filters, length // stride)."""
        taps = torch.cat([torch.stack([self.real, -self.imag], 1), torch.stack([self.imag, self.real], 1)])
        padding = (_TAPS - _STRIDE) // 2
        return torch.conv1d(frames, taps / _TAP_SCALE, stride=_STRIDE, padding=padding).chunk(2, 1)


class Block(nn.Module):
    """A residual step that sees its neighbours, and the frame's means over even and over odd times.

    The two means give it the symbol timing of the whole frame at 2, 4 or 8 samples a symbol.
    """

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.context = nn.Linear(2 * width, width, bias=False)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, hidden: Tensor) -> Tensor:
        """(n, width, 1, time) to the same."""
        means = hidden[:, :, 0].mT.unflatten(1, (-1, 2)).mean(1)  # (n, 2, width)
        context = self.context(torch.cat([means, means.flip(1)], dim=2)).mT[:, :, None, None]
        local = (self.local(hidden).unflatten(3, (-1, 2)) + context).flatten(3)
        return self.mix(local.relu_()).add_(hidden)


class PhasorNet(nn.Module):
    """Unit-power frames of any length to `N_FEATURES` features."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        n_gates = _GATES * (1 + _SQUARINGS) * _COHERENT_FILTERS
        self.bank = _FilterBank()
        self.body = nn.Sequential(
            nn.Conv2d(2 * (len(_WIDTHS) + len(_RIPPLES) * _COHERENT_FILTERS), width, 1),
            nn.ReLU(inplace=True),
            *(Block(width, dilation=1 + index % 2) for index in range(depth)),
            nn.ReLU(inplace=True),
        )
        self.gates = nn.Conv2d(width, n_gates, 1)
        self.summary = nn.Sequential(
            nn.Linear(2 * width + n_gates, 2 * width), nn.ReLU(), nn.Linear(2 * width, N_FEATURES)
        )

    def forward(self, frames: Tensor) -> Tensor:
        """(n, 2, length) to (n, N_FEATURES)."""
        real, imag = self.bank(frames[:, :, : frames.shape[2] // (2 * _STRIDE) * 2 * _STRIDE])
        power = (real * real + _SOFTENING).addcmul(imag, imag)
        shrink = power.rsqrt()
        cos, sin = real * shrink, imag * shrink
        # Two-dimensional and channels-last, because oneDNN's fastest kernels are.
        invariants = _invariants(power * shrink, cos, sin)[:, :, None]
        hidden = self.body(invariants.contiguous(memory_format=torch.channels_last))

        mean = hidden.mean((2, 3), keepdim=True)
        deviation = ((hidden - mean).square().mean((2, 3)) + _EPSILON).sqrt()
        gates = self.gates(hidden)[:, :, 0].contiguous().unflatten(1, (_GATES, -1))
        coherence = _coherence(gates, cos[:, :_COHERENT_FILTERS], sin[:, :_COHERENT_FILTERS])
        return self.summary(torch.cat([mean.flatten(1), deviation, 3 * coherence], dim=1))


def _invariants(magnitude: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Magnitudes, roughly centred, sinusoids of them, and the phase difference within each pair of filters.

    ReLU layers are slow to learn a narrow band of magnitudes; the sinusoids hand them QAM's rings.
    """
    ripples = torch.cat([rate * magnitude[:, :_COHERENT_FILTERS] for rate in _RIPPLES], dim=1)
    (cos_a, cos_b), (sin_a, sin_b) = cos.chunk(2, 1), sin.chunk(2, 1)
    along = (cos_a * cos_b).addcmul(sin_a, sin_b)
    across = (sin_a * cos_b).addcmul(cos_a, sin_b, value=-1)
    return torch.cat([2 * magnitude - 1.6, ripples.cos(), ripples.sin(), along, across], dim=1)


def _coherence(gates: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """|mean over time of gate × phasor^m|, for each gate, harmonic m and filter."""
    cosines, sines = [cos], [sin]
    for _ in range(_SQUARINGS):
        cos, sin = (cos * cos).addcmul(sin, sin, value=-1), 2 * cos * sin
        cosines.append(cos)
        sines.append(sin)
    real, imag = ((gates * torch.cat(part, 1)[:, None]).mean(3) for part in (cosines, sines))
    return (real * real + imag * imag + _EPSILON).sqrt().flatten(1)
