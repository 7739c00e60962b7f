"""The samples a symbol of a data set, which is what its model expects of a signal."""

import numpy as np

from rfgrn.data.dataset import Dataset

USUAL_SAMPLES_PER_SYMBOL = 8.0
_VALUES = 1 << 19  # samples that are looked at
_LONGEST = 4096  # of a frame
_MOST_SAMPLES_PER_SYMBOL = 40  # slower lines are audio or fading
_INTERPOLATION = 16
_NEIGHBOURS = 2  # bins from a line to where the window's main lobe has ended
_SIGNIFICANCE = 6.0  # standard deviations


def samples_per_symbol(data: Dataset) -> float:
    """The period of the strongest line in the frames' summed envelope spectrum, or 8 if there is none."""
    length = min(data.x.shape[2], _LONGEST)
    rows = np.arange(len(data))
    if data.snr_db is not None:
        rows = rows[data.snr_db >= np.quantile(data.snr_db, 0.7)]
    rows = rows[:: -(-len(rows) * length // _VALUES)]
    frames = data.x[rows][:, :, :length].astype(float)
    power = np.square(frames).sum(1)
    envelope = power / np.maximum(power.mean(1, keepdims=True), np.finfo(float).tiny) - 1

    # Summing autocorrelations lets one long transform interpolate all spectra.
    spectra = np.square(np.abs(np.fft.rfft(envelope * np.hanning(length), 2 * length)))
    lags, size = np.fft.irfft(spectra.sum(0))[:length], _INTERPOLATION * length
    spectrum = 2 * np.fft.fft(lags, size).real - lags[0]

    reach = _NEIGHBOURS * _INTERPOLATION
    floor = np.maximum(np.roll(spectrum, reach), np.roll(spectrum, -reach))
    bins = np.arange(max(size // _MOST_SAMPLES_PER_SYMBOL, 2 * reach), size // 2 + 1)
    lines = bins[spectrum[bins] > floor[bins] * (1 + _SIGNIFICANCE / np.sqrt(len(rows)))]
    if not len(lines):
        return USUAL_SAMPLES_PER_SYMBOL
    strongest = lines[(spectrum - floor)[lines].argmax()]
    near = np.arange(strongest - _INTERPOLATION, strongest + _INTERPOLATION + 1)
    return round(float(size / near[spectrum[near].argmax()]), 2)
