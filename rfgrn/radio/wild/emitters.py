"""The classes of the shipped model. A new one is one row."""

from collections.abc import Callable

import numpy as np

from rfgrn.radio.constellations import apsk, ask, pam, psk, square_qam
from rfgrn.radio.wild import analog, keyed, spread
from rfgrn.radio.wild.linear import LinearEmitter

Emitter = Callable[[np.random.Generator, int, float], np.ndarray]


def _mixed(usual: Emitter, other: Emitter, share: float) -> Emitter:
    return lambda rng, n, band: (other if rng.random() < share else usual)(rng, n, band)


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
    # FSK with more tones has no class. It is dealt evenly to these three, so only its family comes out sure.
    "CPFSK": _mixed(keyed.cpfsk, keyed.many_tones, 0.03),
    "GFSK": _mixed(keyed.gfsk, keyed.many_tones, 0.04),
    "4FSK": _mixed(keyed.fsk4, keyed.many_tones, 0.04),
    "AM-DSB": analog.double_sideband,
    "AM-SSB": analog.single_sideband,
    "NBFM": analog.narrow_fm,
    "WBFM": analog.wide_fm,
    "OFDM": _mixed(spread.ofdm, spread.wifi, 0.22),
    "chirp": spread.chirp,
    "pulse": keyed.pulse,
    "carrier": analog.carrier,
}

# How often a class is drawn, where not 1. These vary the most and are the most common on the air.
SHARES = {
    "OOK": 3, "CPFSK": 2, "GFSK": 1.5, "4FSK": 1.5, "BPSK": 1.25, "QPSK": 1.25, "OFDM": 2.5, "AM-DSB": 1.5,
    "AM-SSB": 1.25, "NBFM": 1.5, "pulse": 1.25, "QAM256": 0.5, "APSK16": 0.5, "APSK32": 0.5,
}  # fmt: skip
