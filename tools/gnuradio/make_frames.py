"""Write a data set in the layout of RML2016.10a. The defaults make the benchmark set, gnuradio11.

Unlike in the original, the SNR label is the true SNR and AM-SSB carries a signal.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np

from tools.gnuradio import radio

FRAME, BURST, FRAMES_PER_BURST = 128, 4096, 10


def cell(name, snr_db, count, rng):
    frames = []
    while len(frames) < count:
        burst = radio.fade(radio.modulate(name, BURST, rng), rng) * np.exp(2j * np.pi * rng.random())
        starts = rng.choice(len(burst) // (2 * FRAME), FRAMES_PER_BURST, replace=False) * 2 * FRAME
        frames += [burst[s : s + FRAME] for s in starts + rng.integers(FRAME, size=len(starts))]
    iq = radio.add_noise(np.array(frames[:count]), snr_db, rng)
    iq /= np.abs(iq).sum(1, keepdims=True)
    return np.stack([iq.real, iq.imag], 1).astype(np.float16).astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--frames", type=int, default=500, help="for each class at each SNR")
    parser.add_argument("--seed", type=int, default=1)
    settings = parser.parse_args()
    rng, count = np.random.default_rng(settings.seed), settings.frames
    cells = {(name, snr): cell(name, snr, count, rng) for name in radio.CLASSES for snr in range(-20, 20, 2)}
    with settings.out.open("wb") as out:
        pickle.dump(cells, out, protocol=4)


if __name__ == "__main__":
    main()
