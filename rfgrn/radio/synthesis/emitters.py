"""The emitter of each class of the shipped model. A new class is one row."""

import numpy as np

from rfgrn.radio.names import UNKNOWN
from rfgrn.radio.synthesis import analog, digital, out_of_distribution, wideband
from rfgrn.radio.synthesis.constellations import apsk, cross_qam, pam, psk, rectangular_qam, square_qam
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
    "pi/2-BPSK": LinearEmitter((Rotating(psk(2)),), square=0.15),
    "8PSK": LinearEmitter(_named("8PSK"), square=0.2),
    "16PSK": LinearEmitter(_named("16PSK"), square=0.2),
    "DSSS": LinearEmitter(_named("BPSK", "BPSK", "QPSK"), square=0.4, spread=True),
    **{
        name: LinearEmitter(_named(name), square=0.15)
        for name in ("QAM16", "QAM32", "QAM64", "QAM128", "QAM256")
    },
    # The ring ratios of DVB-S2's code rates
    "APSK16": LinearEmitter(tuple(Linear(apsk((4, 12), (1, r))) for r in (2.57, 2.75, 3.15)), square=0.05),
    "APSK32": LinearEmitter((*_named("APSK32"), Linear(apsk((4, 12, 16), (1, 2.54, 4.33)))), square=0.05),
    "APSK64": LinearEmitter(
        (
            *_named("APSK64"),
            Linear(apsk((8, 16, 20, 20), (1, 2.2, 3.6, 5.2))),
            Linear(apsk((16, 16, 16, 16), (1, 1.88, 2.72, 3.95))),
        ),
        square=0.05,
    ),
    "CPFSK": digital.cpfsk,
    "GFSK": digital.gfsk,
    "4FSK": digital.fsk4,
    "MFSK": digital.many_tones,
    "AM-DSB": analog.double_sideband,
    "AM-DSB-SC": analog.suppressed_carrier,
    "VSB": analog.vestigial_sideband,
    "AFSK": analog.audio_fsk,
    "AM-SSB": analog.single_sideband,
    "NBFM": analog.narrow_fm,
    "WBFM": analog.wide_fm,
    "OFDM": wideband.ofdm,
    "chirp": wideband.chirp,
    "pulse": wideband.pulse,
    "carrier": analog.carrier,
    "noise": wideband.noise,
}

# The shipped model has an output for each of these too: members of a family that have no class of their own,
# and signals of no family. Without them it would be sure of the nearest class.
CATCH_ALLS: dict[str, Emitter] = {
    "ook-ask": LinearEmitter(
        (*_named("8ASK"), *(Linear(pam(order)) for order in (8, 8, 16, 32, 64))), square=0.25
    ),
    "psk": LinearEmitter((*_named("32PSK"), Linear(psk(64))), square=0.25),
    "qam": LinearEmitter(
        (*_named("APSK128"), Linear(cross_qam(512)), Linear(square_qam(1024)), Linear(rectangular_qam(8, 4))),
        square=0.2,
    ),
    UNKNOWN: out_of_distribution.unknown,
}

# How often an output is drawn, where not 1. The largest vary the most and are the most common on the air.
SHARES = {
    "OOK": 3, "CPFSK": 2, "GFSK": 2, "4FSK": 1.5, "MFSK": 1.5, "BPSK": 1.5, "QPSK": 1.5, "OFDM": 2.5,
    "AM-DSB": 1.5, "AM-SSB": 1.25, "NBFM": 1.5, "pulse": 1.5, "chirp": 1.25, "noise": 1.25, UNKNOWN: 2.5,
    **dict.fromkeys(("pi/2-BPSK", "16PSK", "DSSS", "QAM32", "AM-DSB-SC", "VSB", "AFSK", "PAM4"), 0.7),
    **dict.fromkeys(("QAM128", "QAM256", "APSK16", "APSK32", "APSK64", "ook-ask"), 0.5),
    **dict.fromkeys(("psk", "qam"), 0.3),
}  # fmt: skip

# Emitters of one whole, short box, and their shares of a class's frames.
_SHORT_BOXES = {"pulse": (wideband.lone_reply, 0.35), "carrier": (analog.boxed_carrier, 0.5)}


def draw_emitter(rng: np.random.Generator, name: str) -> Emitter:
    """What one training frame of a class or a catch-all comes from."""
    if name in _SHORT_BOXES and rng.random() < _SHORT_BOXES[name][1]:
        return _SHORT_BOXES[name][0]
    return EMITTERS.get(name) or CATCH_ALLS[name]
