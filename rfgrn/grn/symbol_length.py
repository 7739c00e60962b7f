"""The samples a symbol of a data set, which is what its model expects of a signal.

`rfgrn.radio.sync.timing` needs thousands of samples of one transmission. A data set has many short frames
of different ones, so its line is found by a test of phase coherence instead.
"""

from statistics import NormalDist

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats import hisarmod, radioml2016, radioml2018
from rfgrn.radio.names import family

PUBLISHED = {  # by layout and frame length
    (radioml2016.LAYOUT, 128): 8.0,
    (radioml2016.RML22_LAYOUT, 128): 2.0,
    (radioml2018.LAYOUT, 1024): 8.0,
    (hisarmod.LAYOUT, 1024): 2.0,
}
_LINEAR = ("psk", "qam", "ook-ask")  # the families whose lines are sure to come from the symbols
_ANALOG = ("am", "fm", "carrier")
_VALUES = 1 << 18  # samples that are looked at
_LONGEST = 4096  # of a frame
_MOST_SAMPLES_PER_SYMBOL = 40  # slower lines are audio or fading
_INTERPOLATION = 8  # frequencies to a bin of the whole frame
_LOBE = 4 * _INTERPOLATION  # from a line to the end of the main lobe of half a frame's Hann window
_FALSE_ALARM = 1e-4  # the chance of a line in a data set that has none


def samples_per_symbol(data: Dataset) -> float | None:
    """What `data` states, or else what its frames show, or else its layout's published figure, or None.

    Other sets borrow the public layouts, so a published figure gives way to a rate that is clearly another.
    """
    if data.samples_per_symbol is not None:
        return data.samples_per_symbol
    length = data.x.shape[2]
    published, rate = PUBLISHED.get((data.description, length)), _symbol_rate(data)
    if rate is None or (published and is_same_rate(1 / rate, published, length)):
        return published
    return round(1 / rate, 2)


def is_same_rate(first: float, second: float, length: int) -> bool:
    """Whether two figures of samples a symbol differ by less than one symbol in a frame."""
    return abs(1 / first - 1 / second) < 1 / min(length, _LONGEST)


def _symbol_rate(data: Dataset) -> float | None:
    """The frequency of the line that the classes' envelopes share, if they have one.

    Analog classes have lines too, from tones and ripple. So only linear modulations are used or, where the
    names show none, all that may be digital but the one with the clearest line at each frequency.
    """
    families = {label: family(str(data.classes[label])) for label in np.unique(data.y).tolist()}
    linear = [label for label in families if families[label] in _LINEAR]
    labels = linear or [label for label in families if families[label] not in _ANALOG]
    length = min(data.x.shape[2], _LONGEST)
    most = max(2, _VALUES // (length * max(len(labels), 1)))
    found = [_coherence(data.x[_strongest(data, label, most)][:, :, :length]) for label in labels]
    if len(found) < (1 if linear else 2):
        return None
    scores, lines = map(np.array, zip(*found, strict=True))
    score = scores.sum(0) / np.sqrt(len(scores))
    if not linear:
        score = (scores.sum(0) - scores.max(0)) / np.sqrt(len(scores) - 1)
    size = _INTERPOLATION * length
    slowest = max(size // _MOST_SAMPLES_PER_SYMBOL, _LOBE)
    score[:, :slowest] = 0
    best = score.max(0)
    if best.max() < _threshold(score.size):
        return None
    # Sharp edges give harmonics that are as clear as the symbol rate itself.
    peak = int(best.argmax())
    fractions = np.rint(peak / np.arange(peak // slowest, 0, -1)).astype(int)
    least = max(best[peak] / 2, _threshold(len(fractions)))
    peak = int(fractions[best[fractions] >= least][0])
    near = np.arange(max(peak - _LOBE, slowest), min(peak + _LOBE, size // 2) + 1)
    return float(near[lines.sum(0)[score[:, peak].argmax(), near].argmax()] / size)


def _threshold(n_trials: int) -> float:
    return -NormalDist().inv_cdf(_FALSE_ALARM / n_trials)


def _strongest(data: Dataset, label: int, most: int) -> np.ndarray:
    """Up to `most` rows of a class, spread over the upper half of its SNRs."""
    rows = np.flatnonzero(data.y == label)
    if data.snr_db is not None:
        rows = rows[data.snr_db[rows] >= np.median(data.snr_db[rows])]
    return rows[:: -(-len(rows) // most)]


def _coherence(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How well each frequency of the envelope keeps its phase from one half of a frame to the other.

    The envelopes are those of the frame and of its slopes, which stress the edges of the band where the
    symbol rate shows.

    Returns
    -------
    score, lines : ndarray of shape (n_envelopes, n_frequencies)
        The V test's statistic, which is standard normal without a line, whatever the spectrum's shape; and
        the cross-spectrum of the halves, in which only lines remain.
    """
    length, half = frames.shape[2], frames.shape[2] // 2
    frames = frames / np.abs(frames).max(axis=(1, 2), keepdims=True)
    slopes = [np.diff(frames, prepend=frames[..., :1]), np.gradient(frames, axis=2)]
    power = np.square([frames, *slopes]).sum(2)[..., : 2 * half].reshape(-1, len(frames), 2, half)
    power /= np.maximum(power.mean((2, 3), keepdims=True), np.finfo(np.float32).tiny)
    envelopes = (power - power.mean(3, keepdims=True)) * np.hanning(half).astype(np.float32)
    spectra = np.fft.rfft(envelopes, _INTERPOLATION * length)
    delay = np.exp(2j * np.pi * half * np.fft.rfftfreq(_INTERPOLATION * length)).astype(np.complex64)
    cross = spectra[:, :, 0] * spectra[:, :, 1].conj() * delay
    cosines = np.cos(np.angle(cross)) * (cross != 0)
    return cosines.sum(1) / np.sqrt(np.maximum(np.square(cosines).sum(1), 1)), cross.real.mean(1)
