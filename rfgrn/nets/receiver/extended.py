"""Further expert features: for tones in noise, sweeps, subcarriers, cyclic prefixes, cross QAM and attacks.

Saved models rely on every value, so these never change.
"""

import torch
from torch import Tensor

from rfgrn.nets.receiver.features import N_LEVELS, ExpertFeatures, FeatureGroups, Received, decades
from rfgrn.radio.sync.baseband import (
    TINY,
    Baseband,
    angle,
    block_means,
    delayed,
    interpolated,
    mean,
    power_of,
    rms,
)
from rfgrn.radio.sync.symbols import grid_fit, refit_to_grids
from rfgrn.radio.tuning import FRAME_LENGTH

_FFT_SIZES = (16, 64, 256)
_LAGS = (3, 12, 48, 192)
_SHORT_LAGS = (1, 2, 3, 5, 8)
_SHORTEST_SYMBOL = 24  # samples, of OFDM
_CROSS_SIDES = (31**0.5, 124**0.5)  # of square grids with the spacing of QAM32 and QAM128


class ExtendedFeatures(ExpertFeatures):
    """All of `ExpertFeatures`, and those of this module."""

    def measure(self, frames: Tensor) -> tuple[FeatureGroups, Received]:
        features, received = super().measure(frames)
        _spectrograms(received.baseband, features)
        _ambiguity(received.baseband, features)
        _cyclic_prefix(received, features)
        _subcarrier(received, features)
        _smooth_moments(received.baseband, features)
        symbols = received.symbols
        features.numbers.append(grid_fit(symbols.values[:, None], symbols.weights, _CROSS_SIDES))
        features.numbers.append(
            grid_fit(refit_to_grids(symbols, _CROSS_SIDES[1:]), symbols.weights, _CROSS_SIDES[1:])
        )
        return features, received


def _smooth_moments(baseband: Baseband, features: FeatureGroups) -> None:
    """Means of gentle functions of the filtered samples, which a small perturbation can change but little."""
    cycles = torch.fft.fftfreq(FRAME_LENGTH, device=baseband.iq.device).abs()
    iq = torch.fft.ifft(torch.fft.fft(baseband.iq) * (2.4 - 9 * cycles).clamp(0, 1))
    power, valid = power_of(iq), baseband.valid[:, ::2]
    scale = (mean(power, baseband.valid) + TINY).rsqrt()
    iq, power = iq * scale, power * scale.square()
    amplitude = (power[:, ::2] + 0.01).sqrt()
    turns = amplitude[:, None] * torch.linspace(1, 8, 8, device=iq.device)[:, None]
    features.numbers += [mean(part, valid[:, None]) for part in (turns.cos(), turns.sin())]

    limited = iq * (power + 0.5).rsqrt()
    now = limited[:, ::2]
    earlier = torch.stack([delayed(limited, lag)[:, ::2] for lag in _SHORT_LAGS], dim=1)
    earliest = torch.stack([delayed(limited, 2 * lag)[:, ::2] for lag in _SHORT_LAGS], dim=1)
    step = now[:, None] * earlier.conj()
    bend, twice = step * earliest * earlier.conj(), step * step
    moments = [
        step.real,
        power_of(step),
        twice.real,
        (twice * twice).real,
        bend.real,
        bend.imag,
        (bend * bend).real,
    ]
    features.numbers += [mean(moment, valid[:, None]) for moment in moments]


def _spectrograms(baseband: Baseband, features: FeatureGroups) -> None:
    """How few bins hold each short spectrum's power, where those lie, and how fast they move.

    This is FSK's noncoherent receiver, which works far below a discriminator's threshold.
    """
    for size in _FFT_SIZES:
        spectra = power_of(torch.fft.fft(baseband.iq.unflatten(1, (-1, size))))
        energy = spectra.sum(2) + TINY
        shares = spectra / energy[:, :, None]
        squares = shares.square()
        peakedness = squares.sum(2) + TINY
        features.add_histogram(decades(peakedness), energy, -0.35 - 0.18 * size.bit_length(), 0)
        unit = shares * peakedness.rsqrt()[:, :, None]
        for lag in (1, 2, 4):
            both = (energy[:, lag:] * energy[:, :-lag]).sqrt()
            features.numbers.append(mean((unit[:, lag:] * unit[:, :-lag]).sum(2), both))
        features.numbers.append(decades(mean(peakedness, energy)))
        peaks = (squares * (energy / peakedness)[:, :, None]).sum(1) / energy.sum(1, keepdim=True)
        if size > N_LEVELS:
            side = 3 * size // 16  # a little over half the bandwidth
            features.levels.append((torch.cat([peaks[:, -side:], peaks[:, :side]], dim=1) + 1e-4).sqrt())


def _ambiguity(baseband: Baseband, features: FeatureGroups) -> None:
    """The lines of x(t) x*(t - lag). A sweep has one on one side, and a symbol clock one on each."""
    products = torch.stack([baseband.iq * delayed(baseband.iq, lag).conj() for lag in _LAGS], dim=1)
    spectra = power_of(torch.fft.fft(block_means(products, 4)))
    spectra = block_means(spectra / (spectra.sum(2, keepdim=True) + TINY), 2) * 2
    up, down = spectra[:, :, 1 : FRAME_LENGTH // 16], spectra.flip(2)[:, :, 1 : FRAME_LENGTH // 16]
    height, place = (up + down).max(2, keepdim=True)
    lopsided = (up - down).abs()
    summary = [
        height,
        lopsided.amax(2, keepdim=True),
        lopsided.square().sum(2, keepdim=True),
        (up * down).sum(2, keepdim=True),
        spectra[:, :, :1],
    ]
    features.numbers += [decades(torch.cat(summary, dim=2), 1e-3), decades(place + 1.0)]


def _cyclic_prefix(received: Received, features: FeatureGroups) -> None:
    """The lag at which a frame repeats most clearly, and whether it does so in a rhythm, unlike an echo."""
    iq, length = received.baseband.iq, received.baseband.valid.sum(1, keepdim=True)
    time = torch.arange(FRAME_LENGTH, device=iq.device)
    lags = time[_SHORTEST_SYMBOL : FRAME_LENGTH // 2]
    coherence = received.coherence[:, _SHORTEST_SYMBOL : FRAME_LENGTH // 2]
    height, best = (coherence * length * length / (length - lags).clamp_min(64)).max(1, keepdim=True)
    lag = best + _SHORTEST_SYMBOL
    product = iq * interpolated(iq, (time - lag).to(length.dtype)).conj() * (time >= lag)
    spectrum = power_of(torch.fft.fft(block_means(product, 8)))
    spectrum = spectrum / (spectrum.mean(1, keepdim=True) + TINY)
    symbols = time[: spectrum.shape[1]] * (lag / FRAME_LENGTH)  # symbols in the time of one lag
    rhythm = ((spectrum + spectrum.flip(1).roll(1, 1)) * ((symbols > 0.6) & (symbols < 1.02))).amax(
        1, keepdim=True
    )
    features.numbers += [decades(height, 1), decades(lag + 0.0), decades(rhythm, 1)]


def _subcarrier(received: Received, features: FeatureGroups) -> None:
    """The envelope and pitch of what an FM receiver would play: a modem's tone is steady, and has two."""
    sound, valid = block_means(received.frequency, 2), block_means(received.baseband.valid, 2)
    cycles = torch.fft.fftfreq(FRAME_LENGTH // 2, device=sound.device)
    gain = (cycles > 0) * (1.25 - 4 * cycles).clamp(0, 1)
    analytic = torch.fft.ifft(torch.fft.fft(torch.complex(sound, torch.zeros_like(sound))) * gain)
    power, turn = power_of(analytic), analytic * delayed(analytic).conj()
    level = mean(power, valid) + TINY
    pitch, weights = angle(turn), valid * power / (power + level)
    middle = mean(pitch, weights)
    spread = rms(pitch - middle, weights)
    features.add_histograms(
        ((power / level + TINY).sqrt(), valid, 0, 2.2), ((pitch - middle) / spread, weights, -2.5, 2.5)
    )
    features.numbers.append(decades(torch.cat([middle.abs(), spread, level], dim=1), 1e-3))
