"""Files of any size in each respect that has a limit."""

import bz2
import gzip
import json
import lzma
import pickle
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from typing import NamedTuple

import numpy as np

from rfgrn.data.captures.formats import gnuradio, headers, mat73, wav
from rfgrn.data.captures.formats.variable import MAX_VARIABLES
from rfgrn.data.captures.sigmf.meta import MAX_ANNOTATIONS
from rfgrn.data.captures.stretches import MAX_CHANNELS, MAX_SEGMENTS
from rfgrn.data.kinds import MAX_LENGTH
from rfgrn.data.reading.checks import FREE_BYTES
from rfgrn.data.reading.image_files import MAX_IMAGE_PIXELS
from rfgrn.data.reading.packed import MAX_MEMBERS, MAX_TAR_HEADER_BYTES
from rfgrn.data.reading.text import MAX_JSON_BYTES, MAX_JSON_DEPTH, MAX_JSON_VALUES, MAX_XML_BYTES
from rfgrn.data.reading.unpickle import MAX_NAME_LENGTH, MAX_OPCODES
from rfgrn.grn.model import MAX_CLASSES
from tools.fuzzing.readers import capture, data_set, model
from tools.fuzzing.writers import (
    gnuradio_header,
    hdf5_bytes,
    idx_header,
    image_bytes,
    mat5_bytes,
    model_bytes,
    sigmf_meta,
    tar_bytes,
    tar_header,
    tone,
    wav_bytes,
    written,
    wv_bytes,
    zip_bytes,
)  # fmt: skip


class Case(NamedTuple):
    """`files(n)` gives contents by name, and past `limit` they are refused with `cause`.

    The first is read, or the whole folder if the first lies deeper. `usual` is a large real size, or None
    where the size is only claimed.
    """

    read: Callable
    files: Callable[[int], dict[str, bytes]]
    limit: int
    usual: int | None = None
    cause: str = "limit"


IQ = tone(256).tobytes()
FRAME = np.ones((1, 2, 8), np.float32)


def _pair(meta, data=IQ):
    return {"a.sigmf-meta": meta, "a.sigmf-data": data}


def _with_field(text):
    return _pair(sigmf_meta()[:-1] + b', "x": ' + text + b"}")


def _annotations(n):
    return _pair(sigmf_meta(annotations=[{"sample_start": 1, "sample_count": 9, "label": "x"}] * n))


def _segments(n):
    return _pair(sigmf_meta([{"sample_start": k, "frequency": 1 + k} for k in range(n)]), tone(n).tobytes())


def _members(n):
    return _pair(sigmf_meta()) | {str(number): b"" for number in range(n - 2)}


def _collection(n):
    files = {f"{k}.sigmf-meta": sigmf_meta(dataset="a.cf32") for k in range(n)} | {"a.cf32": IQ}
    streams = [[str(k), ""] for k in range(n)]
    return {"c.sigmf-collection": json.dumps({"collection": {"core:streams": streams}}).encode()} | files


def _claimed_member(name, compress):
    return lambda n: {name: compress(tar_header("a", size=n) + bytes(1024))}


def _long_name(n):
    return {"a.tar.gz": gzip.compress(tar_header("a", size=n, type=tarfile.GNUTYPE_LONGNAME))}


def _claimed_zip_member(n):
    content = bytearray(zip_bytes({"a": b""}))
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, n)
    return {"a.sigmf.zip": content}


def _deflated_mat(n):
    """Zeros deflate to just under a thousandth."""
    packed = zlib.compress(bytes(n))
    return {"a.mat": mat5_bytes({}) + struct.pack("<II", 15, len(packed)) + packed}


def _zstd_frames(n):
    return {"a.cu8.zst": zstd.compress(b"\x80" * 2**20) * -(-n // 2**20)}


def _unwritten_mat(shape, chunks):
    return {"a.mat": hdf5_bytes({"x": {"shape": shape, "chunks": chunks, "dtype": "i1"}}, matlab=True)}


def _hisarmod(name, frames, n):
    return {name: frames, "test_labels.csv": b"0\n" * n, "test_snr.csv": b"0\n" * n}


def _unwritten_hisarmod(n):
    unwritten = {"shape": (n // 8, 2, 1), "chunks": (2**16, 2, 1), "dtype": "f4"}
    return _hisarmod("test.mat", hdf5_bytes({"data_save": unwritten}, matlab=True), 1)


def _claimed_npz(n):
    header = {"descr": "<f4", "fortran_order": False, "shape": (n, 2, 8)}
    x = written(lambda file: np.lib.format.write_array_header_1_0(file, header))
    return {"a.npz": zip_bytes({"x.npy": x, "y.npy": x})}


def _unwritten_2018(n):
    x = {"shape": (99, n // 792, 2), "chunks": (1, 2**16, 2), "dtype": "f4"}
    return {"a.h5": hdf5_bytes({"X": x, "Y": np.eye(24)[[0] * 99], "Z": np.zeros((99, 1))})}


def _cells(cells):
    return {"a.pkl": pickle.dumps(cells)}


def _repeated_cells(n):
    frames = np.ones((2**14, 2, 8), np.float32)
    return _cells({("QPSK", snr_db): frames for snr_db in range(-(-n // frames.nbytes))})


def _idx(n):
    return {"t-images-idx3-ubyte.gz": gzip.compress(idx_header(1, n, 1)), "t-labels-idx1-ubyte": b""}


def _blank_images(n):
    image = image_bytes("1", (4096, 4096))
    return {f"a/{number}.png": image for number in range(-(-n // 4096**2))}


def _paper_model(n):
    return {"m": model_bytes(length=n, recipe={"network": "paper"})}


CASES = {
    "JSON bytes": Case(capture, lambda n: _with_field(b" " * n + b"0"), MAX_JSON_BYTES, 10**7),
    "JSON values": Case(capture, lambda n: _with_field(b"[" + b"0," * n + b"0]"), MAX_JSON_VALUES, 10**5),
    "JSON depth": Case(capture, lambda n: _with_field(b"[" * (n - 1) + b"]" * (n - 1)), MAX_JSON_DEPTH, 10),
    "annotations": Case(capture, _annotations, MAX_ANNOTATIONS, 5000),
    "segments": Case(capture, _segments, MAX_SEGMENTS, 1000),
    "channels": Case(capture, lambda n: _pair(sigmf_meta(num_channels=n), IQ * n), MAX_CHANNELS, 8),
    "collection": Case(capture, _collection, MAX_MEMBERS, 20),
    "tar members": Case(capture, lambda n: {"a.sigmf": tar_bytes(_members(n))}, MAX_MEMBERS, 1000),
    "zip members": Case(capture, lambda n: {"a.sigmf.zip": zip_bytes(_members(n))}, MAX_MEMBERS, 200),
    "tar header": Case(data_set, _long_name, MAX_TAR_HEADER_BYTES),
    "tar.gz expansion": Case(data_set, _claimed_member("a.tar.gz", gzip.compress), FREE_BYTES),
    "tar.bz2 expansion": Case(capture, _claimed_member("a.coco", bz2.compress), FREE_BYTES),
    "tar.xz expansion": Case(capture, _claimed_member("a.sigmf.xz", lzma.compress), FREE_BYTES),
    "zstd expansion": Case(capture, _zstd_frames, FREE_BYTES),
    "XML bytes": Case(capture, lambda n: {"a.iq.tar": tar_bytes({"a.xml": b" " * n})}, MAX_XML_BYTES),
    "R&S tags": Case(capture, lambda n: {"a.wv": wv_bytes(IQ, b"{A:}" * (n - 4))}, headers.MAX_TAGS, 1000),
    "zip expansion": Case(capture, _claimed_zip_member, FREE_BYTES),
    "zip of bzip2": Case(
        capture, lambda n: {"a.sigmf.zip": zip_bytes({"a": bytes(n)}, zipfile.ZIP_BZIP2)}, 0, cause="method"
    ),
    "zstd": Case(data_set, lambda n: {"a.tar.zst": b"\x28\xb5\x2f\xfd" + bytes(n)}, 0, cause="zstd"),
    "npy header": Case(
        capture, lambda n: {"a.npy": b"\x93NUMPY\2\0" + struct.pack("<I", n)}, 2**31, cause="cut short"
    ),
    "idx expansion": Case(data_set, _idx, FREE_BYTES),
    "MAT expansion": Case(capture, _deflated_mat, FREE_BYTES),
    "MAT variables": Case(
        capture, lambda n: {"a.mat": mat5_bytes({"x": tone(99)}) + struct.pack("<II", 14, 0) * (n - 1)},
        MAX_VARIABLES, 1000,
    ),
    "HDF5 fill values": Case(capture, lambda n: _unwritten_mat((2, n), (2, 2**20)), FREE_BYTES // 2),
    "HDF5 chunk size": Case(capture, lambda n: _unwritten_mat((2, n), (1, n)), mat73.MAX_CHUNK_BYTES),
    "HDF5 chunk count": Case(capture, lambda n: _unwritten_mat((2, n), (2, 1)), FREE_BYTES // 2**12),
    "npz shape": Case(data_set, _claimed_npz, 2**26, cause="cut short"),
    "npz of bzip2": Case(
        data_set, lambda n: {"a.npz": zip_bytes({"x.npy": bytes(n)}, zipfile.ZIP_BZIP2)}, 0, cause="method"
    ),
    "RadioML fill values": Case(data_set, _unwritten_2018, FREE_BYTES + 792),
    "HisarMod MAT": Case(data_set, _unwritten_hisarmod, FREE_BYTES + 7),
    "HisarMod CSV": Case(data_set, lambda n: _hisarmod("test_data.csv", b"1i," * 2**15, n), 2**10),
    "WAV chunks": Case(
        capture, lambda n: {"iq.wav": wav_bytes(*[(b"data", IQ[:16])] * (n - 1))}, wav.MAX_CHUNKS, 10**4
    ),
    "GNU Radio headers": Case(
        capture, lambda n: {"a.dat": (gnuradio_header(32, 0) + IQ[:32]) * n}, gnuradio.MAX_HEADERS, 1000
    ),
    "pickle items": Case(data_set, lambda n: {"a.pkl": b"\x80\x04" + b"}" * n}, MAX_OPCODES),
    "pickle bytes": Case(
        data_set, lambda n: {"a.pkl": b"\x80\x04\x8e" + struct.pack("<Q", n)}, 2**34, cause="cut short"
    ),
    "pickle names": Case(data_set, lambda n: _cells({("a" * n, 0): FRAME}), MAX_NAME_LENGTH, 100),
    "pickle repeats": Case(data_set, _repeated_cells, FREE_BYTES, cause="same frames"),
    "image pixels": Case(
        data_set, lambda n: {"a/1.png": image_bytes("1", (1000, -(-n // 1000)))}, MAX_IMAGE_PIXELS,
        10**6,
    ),
    "image expansion": Case(data_set, _blank_images, FREE_BYTES),
    "model classes": Case(model, lambda n: {"m": model_bytes(classes=list(range(n)))}, MAX_CLASSES),
    "model length": Case(model, _paper_model, MAX_LENGTH, cause="65,536"),
    "model network": Case(model, _paper_model, MAX_LENGTH - 1, cause="larger network"),
}  # fmt: skip
