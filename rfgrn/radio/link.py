"""The whole path from a random message to received frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfgrn.radio.channel import add_noise, delay_filters, multipath, rician_gains, shift_carrier
from rfgrn.radio.dsp import to_unit_power
from rfgrn.radio.modulators import Modulator
from rfgrn.radio.pulses import HALF_SPAN, Pulse


@dataclass(frozen=True, kw_only=True)
class Link:
    """A transmitter's settings and the range of channels that its frames meet.

    Each frame draws its own message, timing, offsets and path gains, which hold for the frame's length.

    Attributes
    ----------
    pulse : Pulse
        Shapes the linear modulations.
    samples_per_symbol : float
    max_clock_offset_ppm : float
        The symbol rate is off by a uniform draw within ± this.
    max_carrier_offset : float
        In cycles a sample, drawn likewise.
    path_delays : tuple of float
        In samples.
    path_amplitudes : tuple of float
        Root-mean-square gain of each path.
    k_factor : float
        Rician K of each path.
    """

    pulse: Pulse
    samples_per_symbol: float = 8.0
    max_clock_offset_ppm: float = 0.0
    max_carrier_offset: float = 0.0
    path_delays: tuple[float, ...] = (0.0,)
    path_amplitudes: tuple[float, ...] = (1.0,)
    k_factor: float = 4.0

    def receive(
        self, rng: np.random.Generator, modulator: Modulator, *, snr_db: np.ndarray, length: int
    ) -> np.ndarray:
        """Independent frames, one for each entry of `snr_db`.

        Parameters
        ----------
        rng : Generator
        modulator : Modulator
        snr_db : ndarray of shape (n_frames,)
            Power of the faded signal in that frame over the noise power in the whole sample rate.
        length : int

        Returns
        -------
        ndarray of shape (n_frames, length), complex64
            Signal plus noise, each frame at unit power.
        """
        n_frames = len(snr_db)
        n_paths, n_taps = self._path_filters.shape
        times = self._sample_times(rng, n_frames, length + n_taps - 1)
        message = modulator.message(rng, (n_frames, int(times[:, -1].max()) + HALF_SPAN + 1))
        frames = modulator.waveform(message, times, self.pulse)
        gains = rician_gains(rng, (n_frames, n_paths), k_factor=self.k_factor)
        frames = multipath(frames, gains, self._path_filters)
        frames = shift_carrier(frames, self.max_carrier_offset * rng.uniform(-1, 1, n_frames))
        return to_unit_power(add_noise(rng, frames, snr_db))

    @cached_property
    def _path_filters(self) -> np.ndarray:
        return np.array(self.path_amplitudes, np.float32)[:, None] * delay_filters(self.path_delays)

    def _sample_times(self, rng: np.random.Generator, n_frames: int, length: int) -> np.ndarray:
        """When the receiver samples, in the transmitter's symbol periods: (n_frames, length)."""
        start = HALF_SPAN + rng.random((n_frames, 1))
        clock = 1 + 1e-6 * self.max_clock_offset_ppm * rng.uniform(-1, 1, (n_frames, 1))
        return start + clock / self.samples_per_symbol * np.arange(length, dtype=float)
