"""An SNR axis for recordings, which have no SNR labels: their frames again, with more and more noise."""

from dataclasses import replace

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.noise import Weakened, own_snr_db
from rfgrn.errors import InputError
from rfgrn.sweep.sampling import Sampler
from rfgrn.sweep.selection import Selection

LEVELS_DB = np.arange(-6.0, 31.0, 3.0)
_FRAMES_A_LEVEL = 240
_NOTE = (
    "The recordings have no SNR labels, so noise was added to make the SNR axis. SNR is a signal's power "
    "while it is on over the noise in its own band, the recording's noise included, and no frame appears "
    "above the SNR that it was recorded at. The signals were found and tuned before the noise was added."
)


def with_noise_axis(data: Dataset, selection: Selection, seed: int) -> tuple[Dataset, Selection]:
    """The test frames at each level that they reach, then the attacker's frames likewise."""
    own_db, sampler = own_snr_db(data), Sampler(data.y, np.zeros(len(data)), seed)
    test = sampler.even(selection.test, _FRAMES_A_LEVEL)
    others = sampler.even(np.setdiff1d(selection.known, selection.test), _FRAMES_A_LEVEL)
    sources = np.concatenate([test, others])
    places, levels = np.nonzero(own_db[sources, None] >= LEVELS_DB)
    rows, snr_db, n_test = sources[places], LEVELS_DB[levels], np.count_nonzero(places < len(test))
    if not n_test:
        raise InputError(
            f"{data.name}: no test frame reaches {LEVELS_DB[0]:g} dB SNR; record stronger signals"
        )

    weakened = Dataset(
        Weakened(data.x, own_db, rows, snr_db, seed), data.y[rows], data.classes, snr_db,
        name=data.name, description=data.description, notes=(*data.notes, _NOTE), tuned=True,
    )  # fmt: skip
    caveats = [
        f"The SNR axis is added noise on {len(test):,} recorded frames, so the intervals of figures that "
        "span several SNRs are too narrow.",
        *_thinning(data.y[test], own_db[test]),
    ]
    return weakened, replace(
        selection, known=np.arange(len(rows)), test=np.arange(n_test), caveats=selection.caveats + caveats
    )


def _thinning(y: np.ndarray, own_db: np.ndarray) -> list[str]:
    """A warning if the axis goes on past the strongest recording of some class."""
    all_reach_db = min(own_db[y == label].max() for label in np.unique(y))
    lacking = LEVELS_DB[(all_reach_db < LEVELS_DB) & (own_db.max() >= LEVELS_DB)]
    return [f"From {level:g} dB up, some classes have no frames that strong." for level in lacking[:1]]
