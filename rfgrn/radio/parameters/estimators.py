"""Which estimators measure each class and family."""

from collections.abc import Callable

import numpy as np

from rfgrn.radio.box import Box
from rfgrn.radio.dsp import Samples
from rfgrn.radio.parameters.measurement import Measurement

type Estimator = Callable[[Samples, Box], Measurement]
type Demodulator = Callable[[Samples, Box, str, Measurement], np.ndarray | None]

# By class or, for a class without a row, by family. The results of a row's estimators are joined.
_ESTIMATORS: dict[str, tuple[Estimator, ...]] = {}
_DEMODULATORS: dict[str, Demodulator] = {}


def measure(samples: Samples, box: Box, label: str, family: str) -> Measurement:
    """Measure the transmission in a box as suits its class or family.

    Returns
    -------
    Measurement
        Only the parameters that separate parts of the signal agree on.
    """
    measurement = Measurement()
    for estimator in _ESTIMATORS.get(label, _ESTIMATORS.get(family, ())):
        measurement |= estimator(samples, box)
    return measurement


def demodulate(
    samples: Samples, box: Box, label: str, family: str, measurement: Measurement
) -> np.ndarray | None:
    """The symbols of a whole transmission of OOK, FSK, PSK or QAM.

    Returns
    -------
    ndarray of uint8, of shape (n_symbols,), or None
        None if the class has no demodulator, or `measurement` lacks what it needs.
    """
    demodulator = _DEMODULATORS.get(label, _DEMODULATORS.get(family))
    return demodulator(samples, box, label, measurement) if demodulator else None
