import numpy as np
import pytest

from rfgrn.data.captures.open import open_recordings
from rfgrn.errors import InputError
from tools.fuzzing import writers


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def iq():
    """Tests must not change it."""
    return writers.tone(4000)


@pytest.fixture(scope="session")
def encode():
    def encode(samples, dtype):
        dtype, values = np.dtype(dtype), np.asarray(samples, complex).view(float)
        if dtype.kind != "f":
            half = 2.0 ** (8 * dtype.itemsize - 1)
            values = np.floor(values * half + half * (dtype.kind == "u"))
        return values.astype(dtype).tobytes()

    return encode


@pytest.fixture(scope="session")
def samples_of():
    def samples_of(path, **options):
        (recording,) = open_recordings(path, **options)
        return np.concatenate([segment.samples[:] for segment in recording.segments])

    return samples_of


@pytest.fixture(scope="session")
def refusal():
    """The message that a file is refused with, which must be one line that starts with its name."""

    def refusal(path, **options):
        with pytest.raises(InputError) as caught:
            open_recordings(path, **options)
        assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture
def write_sigmf(tmp_path):
    def write_sigmf(base, data, *lists, **fields):
        (tmp_path / fields.get("dataset", f"{base}.sigmf-data")).write_bytes(data)
        (tmp_path / f"{base}.sigmf-meta").write_bytes(writers.sigmf_meta(*lists, **fields))
        return f"{base}.sigmf-meta"

    return write_sigmf
