"""Write TorchSig's wideband scenes and narrowband frames, with their truth.

Needs `pip install --no-deps torchsig==2.2.0` and torch, scipy, numba, h5py, matplotlib, PyYAML, tqdm,
lightning, soundfile and opencv-python-headless. The settings are those of TorchSig's own validation sets.
"""

import argparse
import json
import sys
import types
from pathlib import Path

import numpy as np
import torch

WIDE = {
    "num_signals_min": 3,
    "num_signals_max": 5,
    "cochannel_overlap_probability": 0.1,
    "signal_duration_in_samples_min": 16_384,
    "signal_duration_in_samples_max": 32_768,
    "bandwidth_min": 62_500,
    "bandwidth_max": 1_000_000,
    "signal_center_freq_min": -4_000_000,
    "signal_center_freq_max": 4_000_000,
    "frequency_min": -5_000_000,
    "frequency_max": 4_999_999,
}
NARROW = {
    "num_iq_samples_dataset": 4096,
    "fft_size": 64,
    "fft_stride": 64,
    "cochannel_overlap_probability": 0.0,
    "signal_duration_in_samples_min": 3276,
    "signal_duration_in_samples_max": 4096,
}
SETS = {"wide_clean": (WIDE, 0, 100), "wide_impaired": (WIDE, 2, 100), "narrow_impaired": (NARROW, 2, 1500)}


def spectrogram(n_fft, win_length, hop_length, window_fn, center, onesided, power):
    """The one thing that TorchSig takes from torchaudio, which has no build for the CPU torch."""
    options = {
        "window": window_fn(win_length),
        "center": center,
        "onesided": onesided,
        "return_complex": True,
    }
    return lambda x: torch.stft(x, n_fft, hop_length, win_length, **options).abs() ** power


def write(out, seed):
    sys.modules["torchaudio"] = types.SimpleNamespace(
        transforms=types.SimpleNamespace(Spectrogram=spectrogram)
    )
    from torchsig.datasets.datasets import TorchSigIterableDataset
    from torchsig.transforms.impairments import Impairments
    from torchsig.utils.defaults import TorchSigDefaults

    out.mkdir(parents=True, exist_ok=True)
    for name, (settings, level, count) in SETS.items():
        impairments = Impairments(level)
        source = TorchSigIterableDataset(
            metadata=TorchSigDefaults().default_dataset_metadata | settings,
            transforms=[impairments.dataset_transforms],
            component_transforms=[impairments.signal_transforms],
            seed=seed,
        )
        scenes = [next(source) for _ in range(count)]
        np.save(out / f"{name}.npy", np.stack([scene.data for scene in scenes]).astype(np.complex64))
        truth = [
            [
                {
                    "label": s.class_name,
                    "start": int(s.start_in_samples),
                    "length": int(s.duration_in_samples),
                    "offset": float(s.center_freq) / 1e7,
                    "bandwidth": float(s.bandwidth) / 1e7,
                    "snr_db": float(s.snr_db),
                }
                for s in scene.component_signals
            ]
            for scene in scenes
        ]
        (out / f"{name}.json").write_text(json.dumps(truth))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seed", type=int)
    settings = parser.parse_args()
    write(settings.folder, settings.seed)
