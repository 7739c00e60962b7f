"""The classes of the shipped model. A new one is one row."""

from collections.abc import Callable

import numpy as np

from rfgrn.radio.constellations import apsk, ask, cross_qam, pam, psk, square_qam
from rfgrn.radio.names import family
from rfgrn.radio.wild import analog, keyed, spread
from rfgrn.radio.wild.linear import LinearEmitter
from rfgrn.radio.wild.strangers import stranger

Emitter = Callable[[np.random.Generator, int, float], np.ndarray]


EMITTERS: dict[str, Emitter] = {
    "OOK": keyed.ook,
    "PAM4": LinearEmitter((pam(4), pam(4), pam(4), ask(4)), square=0.2),
    "BPSK": LinearEmitter((psk(2),), square=0.45),
    "QPSK": LinearEmitter((square_qam(4),), square=0.27),
    "OQPSK": LinearEmitter((square_qam(4),), square=0.2, variant="staggered"),
    "pi/4-DQPSK": LinearEmitter((square_qam(4),), square=0.2, variant="turning"),
    "8PSK": LinearEmitter((psk(8),), square=0.15),
    "QAM16": LinearEmitter((square_qam(16),), square=0.05),
    "QAM64": LinearEmitter((square_qam(64),), square=0.02),
    "QAM256": LinearEmitter((square_qam(256),), square=0.02),
    # The ring ratios of DVB-S2's code rates
    "APSK16": LinearEmitter(tuple(apsk((4, 12), (1, ratio)) for ratio in (2.57, 2.75, 3.15))),
    "APSK32": LinearEmitter(tuple(apsk((4, 12, 16), radii) for radii in ((1, 2.84, 5.27), (1, 2.54, 4.33)))),
    "CPFSK": keyed.cpfsk,
    "GFSK": keyed.gfsk,
    "4FSK": keyed.fsk4,
    "AM-DSB": analog.double_sideband,
    "AM-SSB": analog.single_sideband,
    "NBFM": analog.narrow_fm,
    "WBFM": analog.wide_fm,
    "OFDM": spread.ofdm,
    "chirp": spread.chirp,
    "pulse": keyed.pulse,
    "carrier": analog.carrier,
}

# How often a class is drawn, where not 1. These vary the most and are the most common on the air.
SHARES = {
    "OOK": 3, "CPFSK": 2, "GFSK": 1.5, "4FSK": 1.5, "BPSK": 1.25, "QPSK": 1.25, "OFDM": 2.5, "AM-DSB": 1.5,
    "AM-SSB": 1.5, "NBFM": 1.5, "pulse": 1.25, "QAM256": 0.5, "APSK16": 0.5, "APSK32": 0.5,
}  # fmt: skip


# Members of a family that have no class. They are dealt to all its classes, so only the family is sure.
RELATIVES: dict[str, Emitter] = {
    "fsk": keyed.many_tones,
    "psk": LinearEmitter((psk(16), psk(32)), square=0.1),
    "qam": LinearEmitter((cross_qam(32), cross_qam(128), apsk((4, 12, 20, 28), (1, 2.4, 4.3, 7)))),
}
_RELATIVES_SHARE = 0.04
_STRANGERS_SHARE = 0.04  # dealt to every class, so that nothing about them is sure


def draw_emitter(rng: np.random.Generator, name: str) -> Emitter:
    """What one training frame of a class comes from: its own emitter, but for a few."""
    if rng.random() < _STRANGERS_SHARE:
        return stranger
    return RELATIVES.get(family(name), EMITTERS[name]) if rng.random() < _RELATIVES_SHARE else EMITTERS[name]
