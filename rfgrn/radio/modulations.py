"""Every modulation that the generator makes, under its canonical name. A new one is one row."""

import numpy as np

from rfgrn.radio.constellations import apsk, ask, cross_qam, pam, psk, square_qam
from rfgrn.radio.modulators import DoubleSideband, Fm, Fsk, Linear, Modulator, Staggered, UpperSideband
from rfgrn.radio.pulses import gaussian_triangle, triangle

MODULATIONS: dict[str, Modulator] = {
    "OOK": Linear(ask(2)),
    "4ASK": Linear(ask(4)),
    "8ASK": Linear(ask(8)),
    "PAM4": Linear(pam(4)),
    "BPSK": Linear(psk(2)),
    "QPSK": Linear(psk(4)),
    "8PSK": Linear(psk(8)),
    "16PSK": Linear(psk(16)),
    "32PSK": Linear(psk(32)),
    "OQPSK": Staggered(square_qam(4)),
    "QAM16": Linear(square_qam(16)),
    "QAM32": Linear(cross_qam(32)),
    "QAM64": Linear(square_qam(64)),
    "QAM128": Linear(cross_qam(128)),
    "QAM256": Linear(square_qam(256)),
    # Ring sizes and radii after DVB-S2 (16, 32) and DVB-S2X (64, 128).
    "APSK16": Linear(apsk((4, 12), (1, 2.57))),
    "APSK32": Linear(apsk((4, 12, 16), (1, 2.84, 5.27))),
    "APSK64": Linear(apsk((4, 12, 20, 28), (1, 2.4, 4.3, 7))),
    "APSK128": Linear(apsk((16, 16, 16, 16, 16, 48), (1, 1.715, 2.118, 2.681, 2.75, 3.819))),
    "CPFSK": Fsk(0.5, triangle()),
    "GFSK": Fsk(0.8 / np.pi, gaussian_triangle(0.35)),  # RadioML 2016's 0.1 rad a sample, 8 samples a symbol
    "GMSK": Fsk(0.5, gaussian_triangle(0.3)),
    "AM-DSB": DoubleSideband(carrier=1),
    "AM-DSB-WC": DoubleSideband(carrier=1),
    "AM-DSB-SC": DoubleSideband(carrier=0),
    "AM-SSB": UpperSideband(carrier=0),
    "AM-SSB-WC": UpperSideband(carrier=1),
    "AM-SSB-SC": UpperSideband(carrier=0),
    "FM": Fm(deviation_hz=5e3),
    "WBFM": Fm(deviation_hz=75e3),
}
