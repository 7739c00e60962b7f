"""Score what `torchsig_scenes` wrote against its truth: python -m tools.scenes.torchsig_match FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np

import rfgrn
from tools.scenes.match import figures

RATE_HZ = 10e6
NAMED = {
    "80211a": "ofdm", "zigbee": "psk fsk", "dvbs2": "psk qam", "btle": "fsk", "gsm": "fsk", "dmr": "fsk",
    "p25": "fsk", "lora": "chirp", "fm": "fm", "tone": "carrier", "ook": "ook-ask",
}  # fmt: skip
PARTS = {
    "ofdm": "ofdm", "apsk": "qam", "qam": "qam", "fsk": "fsk", "msk": "fsk", "psk": "psk", "ask": "ook-ask",
    "am-": "am", "adsb": "pulse ook-ask", "chirp": "chirp", "lfm": "chirp",
}  # fmt: skip


def family(label):
    return NAMED.get(label) or next(name for part, name in PARTS.items() if part in label)


def signals(samples):
    """A refusal finds nothing."""
    try:
        return rfgrn.score_capture(np.array(samples), rate_hz=RATE_HZ).to_dict()["signals"]
    except rfgrn.InputError:
        return []


def load(folder, name):
    return zip(
        np.load(folder / f"{name}.npy", mmap_mode="r"),
        json.loads((folder / f"{name}.json").read_text()),
        strict=True,
    )


def wideband(folder, name):
    """Recall, precision and the share named, with the scenes laid end to end.

    TorchSig's bandwidth reaches down to the noise, which is about twice a signal's own.
    """
    truth, rows = [], []
    for i, (samples, sent) in enumerate(load(folder, name)):
        origin = i * len(samples) / RATE_HZ
        rows += [row | {"start_s": row["start_s"] + origin} for row in signals(samples)]
        truth += [
            {
                "start_s": one["start"] / RATE_HZ + origin,
                "duration_s": one["length"] / RATE_HZ,
                "family": family(one["label"]),
            }
            | {
                "offset_hz": one["offset"] * RATE_HZ,
                "bandwidth_hz": max(0.7 * one["bandwidth"], 0.008) * RATE_HZ,
            }
            for one in sent
        ]
    return figures(truth, rows)


def narrowband(folder):
    """The share of frames from 10 dB whose strongest signal has the right family."""
    right = []
    for samples, (sent,) in load(folder, "narrow_impaired"):
        if sent["snr_db"] >= 10:
            energy = {
                row["duration_s"] * row["bandwidth_hz"] * 10 ** (row["snr_db"] / 10): row
                for row in signals(samples)
            }
            right.append(bool(energy) and energy[max(energy)]["family"] in family(sent["label"]).split())
    return float(np.mean(right))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in ("wide_clean", "wide_impaired"):
        print(name, "recall {:.2f}, precision {:.2f}, named {:.2f}".format(*wideband(folder, name)))
    print(f"narrow_impaired family {narrowband(folder):.2f}")
