"""The emitter of each class of the shipped model. A new class is one row."""

import numpy as np

from rfgrn.radio.names import family
from rfgrn.radio.synthesis import analog, digital, out_of_distribution, wideband
from rfgrn.radio.synthesis.constellations import apsk, square_qam
from rfgrn.radio.synthesis.digital import LinearEmitter
from rfgrn.radio.synthesis.impairments import Emitter
from rfgrn.radio.synthesis.modulators import MODULATIONS, Linear, Rotating

_LINEAR = {name: row for name, row in MODULATIONS.items() if isinstance(row, Linear)}


def _named(*names: str) -> tuple[Linear, ...]:
    return tuple(_LINEAR[name] for name in names)


EMITTERS: dict[str, Emitter] = {
    "OOK": digital.ook,
    "PAM4": LinearEmitter(_named("PAM4", "PAM4", "PAM4", "4ASK"), square=0.2),
    "BPSK": LinearEmitter(_named("BPSK"), square=0.45),
    "QPSK": LinearEmitter((Linear(square_qam(4)),), square=0.27),
    "OQPSK": LinearEmitter(_named("OQPSK"), square=0.2),
    "pi/4-DQPSK": LinearEmitter((Rotating(square_qam(4)),), square=0.2),
    "8PSK": LinearEmitter(_named("8PSK"), square=0.15),
    "QAM16": LinearEmitter(_named("QAM16"), square=0.05),
    "QAM64": LinearEmitter(_named("QAM64"), square=0.02),
    "QAM256": LinearEmitter(_named("QAM256"), square=0.02),
    # The ring ratios of DVB-S2's code rates
    "APSK16": LinearEmitter(tuple(Linear(apsk((4, 12), (1, ratio))) for ratio in (2.57, 2.75, 3.15))),
    "APSK32": LinearEmitter((*_named("APSK32"), Linear(apsk((4, 12, 16), (1, 2.54, 4.33))))),
    "CPFSK": digital.cpfsk,
    "GFSK": digital.gfsk,
    "4FSK": digital.fsk4,
    "AM-DSB": analog.double_sideband,
    "AM-SSB": analog.single_sideband,
    "NBFM": analog.narrow_fm,
    "WBFM": analog.wide_fm,
    "OFDM": wideband.ofdm,
    "chirp": wideband.chirp,
    "pulse": wideband.pulse,
    "carrier": analog.carrier,
}

# How often a class is drawn, where not 1. These vary the most and are the most common on the air.
SHARES = {
    "OOK": 3, "CPFSK": 2, "GFSK": 1.5, "4FSK": 1.5, "BPSK": 1.25, "QPSK": 1.25, "OFDM": 2.5, "AM-DSB": 1.5,
    "AM-SSB": 1.5, "NBFM": 1.5, "pulse": 1.25, "QAM256": 0.5, "APSK16": 0.5, "APSK32": 0.5,
}  # fmt: skip


# Members of a family that have no class. Their frames get any label of the family, so the model learns
# only that.
UNLISTED: dict[str, Emitter] = {
    "fsk": digital.many_tones,
    "psk": LinearEmitter(_named("16PSK", "32PSK"), square=0.1),
    "qam": LinearEmitter(_named("QAM32", "QAM128", "APSK64")),
}
_UNLISTED_SHARE = 0.04
_OUT_OF_DISTRIBUTION_SHARE = 0.04  # of every class, so that the model learns no confidence in them


def draw_emitter(rng: np.random.Generator, name: str) -> Emitter:
    """What one training frame of a class comes from: its own emitter, but for a few."""
    if rng.random() < _OUT_OF_DISTRIBUTION_SHARE:
        return out_of_distribution.unknown
    return UNLISTED.get(family(name), EMITTERS[name]) if rng.random() < _UNLISTED_SHARE else EMITTERS[name]
