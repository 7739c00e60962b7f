"""Write labelled captures from GNU Radio's modulators, for `tools.quality.naming`."""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy import signal

from tools.gnuradio import radio

RATE_HZ = 1e6
AUDIO_WIDTHS = {"AM-DSB": 0.04, "AM-SSB": 0.02, "WBFM": 0.5}  # cycles a sample, as made
UPSAMPLING = [(1, 1), (1, 1), (3, 2), (7, 3), (4, 1), (10, 1)]


def capture(name, rng):
    """Samples, and the signal's symbols a sample if it has symbols."""
    samples_per_symbol, roll_off = int(rng.choice([4, 5, 6, 8, 8, 10, 12, 16])), rng.uniform(0.15, 0.5)
    iq = radio.modulate(name, int(6000 * 10 ** rng.random()), rng, samples_per_symbol, roll_off)
    if rng.random() < 0.7:
        iq = radio.fade(iq, rng)
    up, down = UPSAMPLING[rng.integers(len(UPSAMPLING))]
    iq = signal.resample_poly(iq, up, down)
    iq = iq * np.exp(2j * np.pi * rng.uniform(-0.2, 0.2) * np.arange(len(iq)))
    width = AUDIO_WIDTHS.get(name, 1.2 / samples_per_symbol) * down / up
    snr_db = rng.uniform(10, 25) + (10 * np.log10(width) if rng.random() < 0.5 else 0)  # in band, or overall
    silence = rng.integers(3000, 60_000, 2) * (rng.random() < 0.6)
    symbol_rate = "" if name in AUDIO_WIDTHS else down / up / samples_per_symbol
    return radio.add_noise(np.pad(iq, silence), snr_db, rng), symbol_rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=40, help="captures of each class")
    parser.add_argument("--seed", type=int, default=0)
    settings = parser.parse_args()
    rng = np.random.default_rng(settings.seed)
    settings.folder.mkdir(parents=True, exist_ok=True)
    with (settings.folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "format", "sample_rate_hz", "label", "symbol_rate"])
        for number, name in enumerate(radio.CLASSES * settings.each):
            iq, symbol_rate = capture(name, rng)
            iq.tofile(settings.folder / f"{number}.cf32")
            table.writerow([f"{number}.cf32", "cf32", RATE_HZ, name, symbol_rate])


if __name__ == "__main__":
    main()
