import json
import struct

import numpy as np
import pytest

from rfgrn.data.captures.open import open_recordings
from rfgrn.errors import InputError


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def iq():
    """A noisy tone on a grid of 1/128, which every signed format holds exactly. Tests must not change it."""
    noise = np.random.default_rng(0).normal(0, 4, 8000).view(complex)
    return (np.round(30 * np.exp(0.3j * np.arange(4000)) + noise) / 128).astype(np.complex64)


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
    def write_sigmf(base, data, captures=({"sample_start": 0},), annotations=(), **header):
        def core(fields):
            return {key if ":" in key else f"core:{key}": value for key, value in fields.items()}

        header = {"datatype": "cf32_le", "version": "1.2.0", "sample_rate": 1000} | header
        lists = {"captures": list(map(core, captures)), "annotations": list(map(core, annotations))}
        (tmp_path / header.get("dataset", f"{base}.sigmf-data")).write_bytes(data)
        (tmp_path / f"{base}.sigmf-meta").write_text(json.dumps({"global": core(header), **lists}))
        return f"{base}.sigmf-meta"

    return write_sigmf


@pytest.fixture(scope="session")
def wav_bytes():
    """A 16-bit stereo file of chunks, each a name and contents, and perhaps the size to state."""

    def wav_bytes(*chunks):
        parts = [b"RIFF\0\0\0\0WAVEfmt ", struct.pack("<IHHIIHH", 16, 1, 2, 48000, 192000, 4, 16)]
        for name, data, *stated in chunks:
            parts += [name, struct.pack("<I", *stated or [len(data)]), data, b"\0" * (len(data) % 2)]
        return b"".join(parts)

    return wav_bytes


@pytest.fixture(scope="session")
def gnuradio_header():
    def entry(key, value):
        return b"\x09\x07\x02" + struct.pack(">H", len(key)) + key + value

    def gnuradio_header(n_bytes, time_s, centre_hz=433e6):
        extras = entry(b"rx_freq", struct.pack(">Bd", 4, centre_hz)) + b"\x06"
        fields = {
            b"strt": struct.pack(">BQ", 11, 149 + len(extras)),
            b"bytes": struct.pack(">BQ", 11, n_bytes),
            b"rx_rate": struct.pack(">Bd", 4, 1000),
            b"rx_time": struct.pack(">BIBQBd", 12, 2, 11, 1_700_000_000 + int(time_s), 4, time_s % 1),
            b"cplx": b"\x00",
            b"type": struct.pack(">Bi", 3, 5),
            b"size": struct.pack(">Bi", 3, 8),
            b"version": struct.pack(">Bi", 3, 0),
        }
        return b"".join(entry(*field) for field in fields.items()) + b"\x06" + extras

    return gnuradio_header


@pytest.fixture(scope="session")
def write_mat73():
    def write_mat73(path, **variables):
        import h5py

        with h5py.File(path, "w", userblock_size=512) as file:
            for name, value in variables.items():
                value = np.atleast_2d(value).T
                if value.dtype.kind == "c":
                    value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
                file.create_dataset(name, data=value, compression="gzip")
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    return write_mat73
