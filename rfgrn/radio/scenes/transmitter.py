"""Bursts from the emitters, and the air that they are added to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from rfgrn.radio.box import Box, wrap
from rfgrn.radio.dsp import bridged, complex_normal, phasor, runs
from rfgrn.radio.names import UNKNOWN, family
from rfgrn.radio.scenes.scene import Source
from rfgrn.radio.synthesis import analog, digital, wideband
from rfgrn.radio.synthesis.draws import log_uniform, one_of
from rfgrn.radio.synthesis.emitters import EMITTERS
from rfgrn.radio.synthesis.impairments import Emitter, propagate, transmit, unit_power
from rfgrn.radio.synthesis.out_of_distribution import odd_points
from rfgrn.radio.synthesis.pulses import held

# How often each kind is on the air. Those that give packets of their own length are apart from their class.
KINDS = {
    "OOK": 5, "PAM4": 0.5, "BPSK": 1.5, "QPSK": 2, "OQPSK": 0.4, "pi/4-DQPSK": 0.4, "8PSK": 0.5, "QAM16": 0.7,
    "QAM64": 0.4, "APSK16": 0.3, "CPFSK": 4, "GFSK": 2.5, "4FSK": 1.5, "fsk": 1, "AM-DSB": 1.5, "AM-SSB": 1.5,
    "NBFM": 1.5, "WBFM": 1.2, "OFDM": 2.5, "chirp": 1.7, "pulse": 0.8, "carrier": 0.8, UNKNOWN: 0.2,
    "Wi-Fi": 0.6, "Mode S": 0.4, "tone AM": 0.4, "tone FM": 0.6, "far tones": 1, "chirped radar": 0.4,
}  # fmt: skip
_LABELS = {
    "Wi-Fi": "OFDM", "Mode S": "pulse", "tone AM": "AM-DSB", "tone FM": "fm", "far tones": "fsk",
    "chirped radar": "chirp",
}  # fmt: skip
_OWN_PACKETS = ("Wi-Fi", "Mode S")
_EMITTERS: dict[str, Emitter] = EMITTERS | {
    "OFDM": wideband.subcarrier_grid,
    "Wi-Fi": wideband.wifi,
    "pulse": wideband.radar,
    "fsk": digital.many_tones,
    UNKNOWN: odd_points,
    "tone AM": analog.tone_am,
    "tone FM": analog.tone_fm,
    "far tones": digital.far_tones,
    "chirped radar": wideband.chirped_radar,
}
_PAUSING = ("OOK", "AM-SSB", "OFDM", "chirp", "pulse", "chirped radar")
# Duration times bandwidth. In less, a lone syllable or pulse would count as a whole transmission.
KINDS_FEWEST_CYCLES = {
    "AM-SSB": 1200, "AM-DSB": 400, "NBFM": 400, "WBFM": 200, "pulse": 1000, "OOK": 70, "chirp": 100,
    "OFDM": 100, "fsk": 100, "tone AM": 200, "tone FM": 400, "far tones": 400, "chirped radar": 2000,
}  # fmt: skip
_LONGEST = 1 << 17  # samples of a waveform; a longer transmission repeats it
_FEWEST_PULSES = 6  # in an on-off message
_MESSAGE_GAP = 10  # in an on-off message's own gaps: a longer silence ends it


class Burst(NamedTuple):
    """One transmission as baseband. All is in its transmitter's samples.

    Attributes
    ----------
    iq : ndarray
        Of unit power while it is on.
    spans : ndarray of shape (n_pulses, 2) or None
        When it is on; None for throughout.
    delay : int
        From the time for which it was asked.
    silence : float
        What must follow it, or the next burst would count as more of the same.
    """

    iq: np.ndarray
    spans: np.ndarray | None = None
    delay: int = 0
    silence: float = 0.0


@dataclass(frozen=True, eq=False)
class Transmitter:
    """A waveform with its settings fixed, from which bursts are cut.

    Attributes
    ----------
    band : float
        Its nominal bandwidth, in cycles a sample of `waveform`.
    centre, width : float
        What it does fill.
    """

    kind: str
    waveform: np.ndarray
    band: float
    centre: float
    width: float

    @classmethod
    def draw(cls, rng: Generator, kind: str, bandwidth: float, cycles: float) -> Transmitter:
        """One for bursts of about `cycles`, duration times `bandwidth`, with room for its skirts."""
        cycles = max(cycles, 48)
        oversampling = min(log_uniform(rng, 2.5, 400), 1.3 / bandwidth, _LONGEST / 2 / cycles)
        band = 1 / max(oversampling, 2.5)
        if kind == "Mode S":
            chips = np.concatenate([np.pad(wideband.mode_s(rng), (0, 16)) for _ in range(8)])
            rate = band / log_uniform(rng, 1, 1.7)
            return cls(kind, held(chips, int((len(chips) - 1) / rate), rate) + 0j, band, 0.0, band)
        if kind == "OOK":  # its emitter fills the band with key clicks, which are no part of its width here
            band, cycles = 1 / log_uniform(rng, 2.5, 10), max(8 * cycles, 3000)
        n = fft.next_fast_len(int(np.clip(cycles / band, 512, _LONGEST)), real=True)
        n = max(n, fft.next_fast_len(int(min(4000 / band, _LONGEST)))) if kind == "Wi-Fi" else n
        iq = unit_power(_EMITTERS[kind](rng, n, band))
        if not iq.any():
            return cls.draw(rng, kind, bandwidth, cycles)
        centre, width = _occupied(iq, kind, band)
        return cls(kind, iq, min(max(width, bandwidth / 2), band) if kind == "OOK" else band, centre, width)

    def bursts(self, rng: Generator, cycles: float, *, varies: bool = False) -> Iterator[list[Burst]]:
        """Without end, what it sends in `cycles`: one burst, or messages. Packets keep their length."""
        waveform, length = self.waveform.astype(np.complex64), max(round(cycles / self.band), 4)
        if self.kind in _OWN_PACKETS:
            packets = runs(waveform != 0, 14 / self.band)
            packets = packets[np.diff(packets)[:, 0] > 60 / self.band]
            while True:
                iq = waveform[slice(*packets[rng.integers(len(packets))])]
                yield [Burst(iq / np.float32(_on_power(iq) ** 0.5 if self.kind == "Mode S" else iq.std()))]
        waveform = transmit(rng, waveform, self.band)
        if rng.random() < 0.6:
            waveform = propagate(rng, waveform, self.band)
        lead = rng.random() < 0.12
        ramp = log_uniform(rng, 0.3, 8) / self.band * (rng.random() < 0.5)
        on = self._on() if self.kind in _PAUSING else None
        waveform = waveform / np.float32(np.mean(abs(waveform if on is None else waveform[on]) ** 2) ** 0.5)
        if self.kind == "OOK" and on is not None and (pulses := len(runs(on))) > 1:
            length = max(length, int(len(on) / pulses * _FEWEST_PULSES * 3))
        while True:
            size = max(int(length * log_uniform(rng, 0.3, 1.5)), 4) if varies else length
            places = rng.integers(max(len(waveform) - size, len(waveform) // 8)) + np.arange(size)
            iq = waveform.take(places, mode="wrap").astype(np.complex64)
            if on is not None and not on.all():
                yield self._messages(iq, runs(on.take(places, mode="wrap")))
                continue
            if lead:  # a bare carrier before the data
                count = int(size * rng.uniform(0.02, 0.3))
                iq[:count] = phasor(2 * np.pi * self.width * rng.choice([0, 0.4]) * np.arange(count))
            edge = np.linspace(0, 1, min(int(ramp), size // 8), dtype=np.float32)
            iq[: len(edge)] *= edge
            iq[size - len(edge) :] *= edge[::-1]
            yield [Burst(iq)]

    def _on(self) -> np.ndarray:
        reach = max(int({"AM-SSB": 30, "OFDM": 12, "OOK": 0.3}.get(self.kind, 1) / self.band), 1)
        power = ndimage.uniform_filter1d(abs(self.waveform) ** 2, reach)
        return power > (0.003 if self.kind == "AM-SSB" else 0.04) * _on_power(np.sqrt(power.clip(0)))

    def _messages(self, iq: np.ndarray, spans: np.ndarray) -> list[Burst]:
        gaps = spans[1:, 0] - spans[:-1, 1]
        silence = _MESSAGE_GAP * float(np.quantile(gaps, 0.9)) if len(gaps) else 0
        return [
            Burst(
                iq[start:stop], spans[(spans[:, 0] >= start) & (spans[:, 1] <= stop)] - start, start, silence
            )
            for start, stop in bridged(spans, silence if self.kind == "OOK" and len(gaps) > 4 else np.inf)
            if stop - start >= 4
            and (self.kind != "OOK" or np.diff(spans[:, 0].searchsorted([start, stop])) >= _FEWEST_PULSES)
        ]


def _on_power(iq: np.ndarray) -> float:
    """The mean power, weighted by itself, which silence leaves unchanged."""
    power = abs(iq) ** 2
    return float(power @ power / power.sum())


def _occupied(iq: np.ndarray, kind: str, band: float) -> tuple[float, float]:
    """The centre and width of a waveform's band, to which a carrier adds nothing."""
    if kind == "carrier":
        return 0.0, band / 50
    share, widening = (0.99, 1) if family(_LABELS.get(kind, kind)) in ("am", "fm") else (0.92, 1.12)
    total = np.cumsum(fft.fftshift(abs(fft.fft(iq - iq.mean())) ** 2), dtype=float)
    low, high = np.searchsorted(total, total[-1] * np.array([1 - share, 1 + share]) / 2) / len(iq) - 0.5
    return (low + high) / 2, float(np.clip(widening * (high - low), max(band / 40, 4 / len(iq)), 1.5 * band))


class Air:
    """The sum of all that is sent during a scene, over noise of unit power.

    Bursts are resampled and shifted as spectra. Long ones share the spectrum of the whole scene, so that a
    narrow signal costs little however long it lasts.

    Parameters
    ----------
    aliases : bool
        Whether what lies past the band's edge folds back in.
    """

    def __init__(self, rng: Generator, length: int, *, aliases: bool) -> None:
        self.length, self.sources = length, list[Source]()
        self._rng, self._aliases = rng, aliases
        self._size = fft.next_fast_len(length + length // 64 + 64)
        self._spectrum = complex_normal(rng, (1, self._size))[0] * np.float32(self._size**-0.5)
        self._short = np.zeros(length, np.complex64)

    def send(
        self, sender: Transmitter, burst: Burst, start: int, offset: float, bandwidth: float, snr_db: float
    ) -> int:
        """Add a burst for which the sender's `band` becomes `bandwidth`, and return where it stops."""
        rate = bandwidth / sender.band
        start, margin = start + round(burst.delay / rate), int(8 / min(rate, 1))
        size = int(len(burst.iq) / rate) + 2 * margin
        is_long = size > self.length / 4
        size = self._size if is_long else fft.next_fast_len(size)
        count = fft.next_fast_len(max(round(size * rate), 1))
        rate = count / size  # a little off, for the sake of fast transforms
        stop, width = start + max(round(len(burst.iq) / rate), 1), min(sender.width * rate, 1)
        iq = burst.iq[max(round(-start * rate), 0) : max(round((self.length - start) * rate), 0)]
        pulses = None if burst.spans is None else burst.spans / len(burst.iq)
        box = Box(start, stop, float(wrap(offset + sender.centre * rate)), width, snr_db)
        source = Source(box, _LABELS.get(sender.kind, sender.kind), pulses).within(0, self.length)
        if source is None or not len(iq):
            return stop
        self.sources.append(source)

        gain = np.complex64((width * 10 ** (snr_db / 10)) ** 0.5 * 1j ** self._rng.uniform(0, 4))
        own, start = fft.fft(iq * gain, count, norm="forward"), max(start, 0)
        if is_long:
            self._add(self._spectrum, own, start, offset)
        else:
            self._add(spectrum := np.zeros(size, np.complex64), own, margin, offset)
            part = fft.ifft(spectrum, norm="forward", overwrite_x=True)[max(margin - start, 0) :]
            place = self._short[max(start - margin, 0) :][: len(part)]
            place += part[: len(place)]
        return stop

    def _add(self, spectrum: np.ndarray, own: np.ndarray, start: int, offset: float) -> None:
        """Delay a burst's `own` spectrum by `start` samples, and add it at `offset`."""
        size, centre = len(spectrum), round(offset * len(spectrum))
        low = max(-(len(own) // 2), -(size // 2) - (0 if self._aliases else centre))
        high = min((len(own) + 1) // 2, (size + 1) // 2 - (0 if self._aliases else centre))
        turns = np.arange(low, high) * (start / size)
        kept = fft.fftshift(own)[low + len(own) // 2 :][: len(turns)] * phasor(
            2 * np.pi * (np.rint(turns) - turns)
        )
        place = spectrum[(low + centre) % size :][: len(kept)]
        place += kept[: len(place)]
        spectrum[: len(kept) - len(place)] += kept[len(place) :]

    def samples(self) -> np.ndarray:
        """What reaches the antenna."""
        return fft.ifft(self._spectrum, norm="forward")[: self.length] + self._short


def draw_kind(rng: Generator, cycles: float, *, steady: bool = False) -> str:
    """A kind of transmitter that has something to say in `cycles`; if `steady`, one without packets."""
    fitting = (kind for kind in KINDS if cycles >= KINDS_FEWEST_CYCLES.get(kind, 0))
    return one_of(rng, {kind: KINDS[kind] for kind in fitting if not (steady and kind in _OWN_PACKETS)})
