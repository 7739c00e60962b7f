"""What the features share: a scratch folder, fresh sizes and inputs, and one trained model."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import rfgrn
from rfgrn.data.load import save_dataset
from rfgrn.radio.names import CLASSES_2016
from tools.speed.harness import Stopwatch

_SIZE_SPREAD = 0.1
_STRONG_SNRS_DB = (10, 18)
_MODEL_FRAMES, _MODEL_EPOCHS = 11_000, 4


@dataclass
class Bench:
    """`gnuradio` is a Python that has GNU Radio, or None to look for one."""

    root: Path
    seed: int
    scale: float
    stopwatch: Stopwatch
    gnuradio: str | None = None

    @contextmanager
    def turned_to(self, feature: str) -> Iterator[None]:
        """Give a feature its own files and random numbers, so that its inputs do not depend on the others."""
        self.rng = np.random.default_rng([self.seed, *feature.encode()])
        with tempfile.TemporaryDirectory(dir=self.root) as folder:
            self._folder = Path(folder)
            yield

    def size(self, about: int, least: int = 1) -> int:
        """A size near `about`, which no code can have been tuned to."""
        return max(least, round(about * self.scale * self.rng.uniform(1 - _SIZE_SPREAD, 1 + _SIZE_SPREAD)))

    def new_seed(self) -> int:
        """A seed for an interface that takes no generator."""
        return int(self.rng.integers(2**31))

    def path(self, name: str) -> Path:
        """A path in a new folder, where a command finds no earlier work to resume."""
        return Path(tempfile.mkdtemp(dir=self._folder), name)

    def frames(self, about: int) -> rfgrn.Dataset:
        """Strong frames of 128 samples, in RadioML 2016's classes."""
        return _frames(self.size(about), self.new_seed())

    def saved(self, data: rfgrn.Dataset) -> Path:
        """The data set as a file."""
        save_dataset(data, path := self.path("frames.npz"))
        return path

    @cached_property
    def model_file(self) -> Path:
        """A GRN with the default network, trained for long enough to be worth attacking."""
        data = _frames(round(_MODEL_FRAMES * min(self.scale, 1)), self.seed)
        path = self.root / "grn.safetensors"
        rfgrn.GRN("quick", epochs=_MODEL_EPOCHS, random_state=self.seed).fit(data).save(path)
        return path


def _frames(count: int, seed: int) -> rfgrn.Dataset:
    per_cell = max(2, round(count / (len(CLASSES_2016) * len(_STRONG_SNRS_DB))))
    return rfgrn.generate_dataset(frames_per_cell=per_cell, snr_db=_STRONG_SNRS_DB, seed=seed)
