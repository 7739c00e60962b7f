import h5py
import numpy as np
import pytest

from rfgrn.data.load import load_dataset
from rfgrn.errors import InputError


@pytest.fixture
def frames():
    """frames(n, length): fresh Gaussian frames on each call."""
    rng = np.random.default_rng(0)
    return lambda n, length=128: rng.standard_normal((n, 2, length), np.float32)


@pytest.fixture
def refusal():
    """refusal(path): the message that loading fails with, checked to be one line that names the file."""

    def message(path):
        with pytest.raises(InputError) as caught:
            load_dataset(path)
        assert path.name in str(caught.value)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message


@pytest.fixture
def write_2018():
    """write_2018(path, x, y): frames of shape (n, 2, length) in RadioML 2018's layout."""

    def write(path, x, y, **storage):
        with h5py.File(path, "w") as file:
            file.create_dataset("X", data=x.transpose(0, 2, 1), **storage)
            file["Y"] = np.eye(24, dtype=np.int64)[y]
            file["Z"] = np.arange(len(x))[:, None] % 3 * 2
        return path

    return write


@pytest.fixture
def on_disk(monkeypatch):
    """Treat every set that can stay on disk as too large to read at once."""
    monkeypatch.setattr("rfgrn.data.rows.LARGE_BYTES", 0)
    monkeypatch.setattr("rfgrn.data.formats.npz._IN_MEMORY_BYTES", 0)
