"""The samples a symbol of a data set, which is what its model expects of a signal."""

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats import hisarmod, radioml2016, radioml2018
from rfgrn.radio.names import family
from rfgrn.radio.parameters.clock import shared_symbol_rate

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
    groups = [data.x[_strongest(data, label, most)][:, :, :length] for label in labels]
    return shared_symbol_rate(groups, doubt_one=not linear)


def _strongest(data: Dataset, label: int, most: int) -> np.ndarray:
    """Up to `most` rows of a class, spread over the upper half of its SNRs."""
    rows = np.flatnonzero(data.y == label)
    if data.snr_db is not None:
        rows = rows[data.snr_db[rows] >= np.median(data.snr_db[rows])]
    return rows[:: -(-len(rows) // most)]
