"""The table of parsers, each with a valid seed."""

import bz2
import gzip
import json
import pickle
import struct
from collections.abc import Callable
from compression import zstd
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from tools.fuzzing import readers
from tools.fuzzing.writers import (
    baseband_bytes,
    blue_bytes,
    digital_rf_bytes,
    gnuradio_header,
    hdf5_bytes,
    idx_header,
    image_bytes,
    iq_tar_xml,
    mat5_bytes,
    mat73_bytes,
    model_bytes,
    npy_bytes,
    pmt_symbol,
    sdriq_header,
    sigmf_meta,
    sound_bytes,
    tar_bytes,
    tiq_bytes,
    tone,
    wav_bytes,
    write_folder,
    wv_bytes,
    xml_bytes,
    zip_bytes,
    ziq_header,
)  # fmt: skip


@dataclass(frozen=True)
class Target:
    """A parser, and the bytes that are damaged for it.

    Attributes
    ----------
    name, seed
        The damaged file's name, and its whole contents.
    beside
        The files that go with it.
    opened
        What is read, if not that file.
    pack
        From damaged bytes to the file. It gets them past a checksum, which no damage would survive.
    """

    read: Callable[[Path], None]
    name: str
    seed: bytes
    beside: dict[str, bytes] = field(default_factory=dict)
    opened: str | None = None
    pack: Callable[[bytes], bytes] = bytes

    def refusal(self, folder, content):
        """See `readers.refusal`."""
        first = not (folder / self.name).exists()
        write_folder(folder, (self.beside if first else {}) | {self.name: self.pack(content)})
        return readers.refusal(self.read, folder / (self.opened or self.name))


@cache
def targets():
    return _captures() | _instruments() | _data_sets() | _models() | _texts_and_streams()


def _captures():
    read, iq = readers.capture, tone(300)
    data, shorts = iq.tobytes(), (iq.view("f4") * 2**15).astype("<i2").tobytes()
    captures = [
        {"sample_start": 5, "header_bytes": 8, "frequency": 1e6, "datetime": "2020-01-01T00:00:00Z"},
        {"sample_start": 99, "global_index": 700, "datetime": "2020-01-01T00:00:09Z"},
    ]
    labels = [
        {"sample_start": 9, "sample_count": 200, "label": "x", "freq_lower_edge": 1, "freq_upper_edge": 9},
        {"sample_start": 20, "signal:detail": {"mod_class": "psk", "order": 4}},
    ]
    meta = sigmf_meta(captures, labels, offset=5, num_channels=1, trailing_bytes=8, dataset="a.sigmf-data")
    pair = {"a.sigmf-meta": meta, "a.sigmf-data": data}
    collection = json.dumps({"collection": {"core:streams": [{"name": "a", "hash": ""}, ["a", ""]]}}).encode()
    auxi = bytes(32) + struct.pack("<I", 433_000_000)
    ds64 = struct.pack("<3Q", 0, len(shorts), 300)
    rf64 = b"RF64" + wav_bytes((b"ds64", ds64), (b"data", shorts, 2**32 - 1))[4:]
    headers = [gnuradio_header(80, time_s) for time_s in range(3)]
    sidecar = b'{"sample_format": "cf32", "sample_rate_hz": 2e6, "frequency": "433M", "datafile": "a.iq"}'
    return {
        "raw": Target(read, "a.cf32", data),
        "sigmf-meta": Target(read, "a.sigmf-meta", meta, pair),
        "sigmf-collection": Target(read, "b.sigmf-collection", collection, pair),
        "sigmf-tar": Target(read, "a.sigmf", tar_bytes(pair), pack=_with_tar_checksums),
        "sigmf-gz": Target(read, "a.sigmf.gz", gzip.compress(tar_bytes(pair), mtime=0)),
        "sigmf-zip": Target(read, "a.sigmf.zip", zip_bytes(pair)),
        "urh": Target(read, "a.coco", tar_bytes({"a": data}), pack=lambda tar: bz2.compress(tar, 1)),
        "wav": Target(read, "a.wav", wav_bytes((b"auxi", auxi), (b"data", shorts), (b"data", shorts[:40]))),
        "rf64": Target(read, "a.rf64", rf64),
        "npy": Target(read, "a.npy", npy_bytes(iq)),
        "mat5": Target(read, "a.mat", mat5_bytes({"s": {"fs": 1e6}, "XDelta": 1e-6, "x": iq[:40]})),
        "mat5-compressed": Target(read, "a.mat", mat5_bytes({"x": iq}, do_compression=True)),
        "mat73": Target(read, "a.mat", mat73_bytes(x=iq, fs=1e6)),
        "gnuradio": Target(read, "a.dat", b"".join(header + data[:80] for header in headers)),
        "gnuradio-detached": Target(read, "a.dat.hdr", b"".join(headers), {"a.dat": data[:240]}, "a.dat"),
        "sidecar-json": Target(read, "a.json", sidecar, {"a.iq": data}, "a.iq"),
        "sidecar-txt": Target(
            read, "a.TXT", b"sample_rate=500000\nfc=1090000000\n", {"a.C16": shorts}, "a.C16"
        ),
    }


def _instruments():
    read, iq = readers.capture, tone(300)
    pairs = (iq.view("f4") * 2**15).astype("<i2").reshape(-1, 1, 2)
    shorts, segments = pairs.tobytes(), b"{MWV_SEGMENT_START:0,99}{MWV_SEGMENT_CLOCK:1e6,2e6}"
    spike = xml_bytes("SignalHoundIQFile", DataType="Complex Short", SampleRate=1e6, CenterFrequency=1e9)
    lines = "".join(f'{n}e-6;"{i}";{q}\n' for n, (i, q) in enumerate(pairs[:70, 0].tolist()))
    channel = {
        "drf_properties.h5": hdf5_bytes({}),
        "d/rf@0.000.h5": digital_rf_bytes(pairs, [[7, 0], [999, 99]], continuous=True),
        "metadata/d/m@0.h5": hdf5_bytes({"7/center_frequencies": [1e9], "50/center_frequencies": [2e9]}),
    }

    def in_channel(name):
        return Target(read, name, channel[name], channel, "drf_properties.h5")

    def iq_tar(xml):
        return tar_bytes({"a.xml": xml, "a.int16": shorts})

    return {
        "sdriq": Target(read, "a.sdriq", sdriq_header() + shorts),
        "ziq": Target(read, "a.ziq", ziq_header(compressed=True) + zstd.compress(shorts)),
        "blue": Target(read, "a.tmp", blue_bytes(shorts[:400], frame=50)),
        "baseband": Target(read, "a.bb", baseband_bytes(shorts[:200])),
        "wv": Target(read, "a.wv", wv_bytes(shorts[:600], segments)),
        "iq-tar": Target(read, "a.iq.tar", iq_tar_xml(Samples=300, Format="polar"), pack=iq_tar),
        "tiq": Target(read, "a.tiq", tiq_bytes(shorts[:400])),
        "sidecar-xml": Target(read, "a.xml", spike, {"a.iq": shorts}, "a.iq"),
        "flac": Target(read, "a.flac", sound_bytes(iq, "FLAC")),
        "au": Target(read, "a.au", sound_bytes(iq[:50], "AU")),
        "hdf5": Target(read, "a.h5", hdf5_bytes({"g/iq": iq, "fs": 1e6})),
        "digital-rf": in_channel("d/rf@0.000.h5"),
        "digital-rf-metadata": in_channel("metadata/d/m@0.h5"),
        "csv": Target(read, "a.csv", f"fc;1e9\ntime (s);I;Q\n{lines}".encode()),
        "gz": Target(read, "a.cs16.gz", gzip.compress(shorts, mtime=0)),
        "zst": Target(read, "a.cs16.zst", zstd.compress(shorts)),
    }


def _data_sets():
    read, rng = readers.data_set, np.random.default_rng(0)
    x, pixels = rng.standard_normal((2, 2, 4), np.float32), rng.integers(256, size=(2, 3072), dtype=np.uint8)
    cells = {("QPSK", 2): x, ("BPSK", np.int64(4)): x[:1].astype(">f8")}
    arrays = {"x.npy": npy_bytes(x), "y.npy": npy_bytes([0, 1]), "classes.npy": npy_bytes(["a", "b"])}
    in_2018 = {"X": {"data": x.mT, "compression": "gzip"}, "Y": np.eye(24)[:2], "Z": [[0], [2]]}
    hisar = {
        "test_data.csv": b"1+2i,3 - 4e-1i\n1,2-1i\n",
        "test_labels.csv": b"0\n61\n",
        "test_snr.csv": b"0\n2\n",
    }
    hisar_mat = hdf5_bytes({"data_save": {"data": x.T, "compression": "gzip"}}, matlab=True)
    cifar = {
        "test_batch": pickle.dumps({b"labels": [0, 1], b"data": pixels}, 4),
        "batches.meta": pickle.dumps({b"label_names": [b"a", b"b"]}, 2),
    }
    images, digits = idx_header(2, 8, 8) + pixels[0, :128].tobytes(), idx_header(2) + b"\0\1"
    idx = {"t10k-labels-idx1-ubyte": digits}

    def packed_array(name):
        return Target(read, "a.npz", arrays[name], pack=lambda array: zip_bytes(arrays | {name: array}))

    return {
        "pickle-text": Target(read, "a.pkl", pickle.dumps(cells, 0).replace(b"VQPSK", b"S'QPSK'")),
        "pickle-binary": Target(read, "a.pkl", pickle.dumps(cells, 5)),
        "tar": Target(
            read, "a.tar", tar_bytes({"a" * 120: pickle.dumps(cells, 2)}), pack=_with_tar_checksums
        ),
        "npz": Target(read, "a.npz", zip_bytes(arrays)),
        "npz-frames": packed_array("x.npy"),
        "npz-labels": packed_array("y.npy"),
        "npz-classes": packed_array("classes.npy"),
        "radioml2018": Target(read, "a.h5", hdf5_bytes(in_2018)),
        "hisarmod-frames": Target(read, "test_data.csv", hisar["test_data.csv"], hisar, "."),
        "hisarmod-labels": Target(read, "test_labels.csv", hisar["test_labels.csv"], hisar, "."),
        "hisarmod-mat": Target(read, "test.mat", hisar_mat, hisar),
        "cifar-batch": Target(read, "test_batch", cifar["test_batch"], cifar),
        "cifar-names": Target(read, "batches.meta", cifar["batches.meta"], cifar, "."),
        "cifar-binary": Target(read, "test_batch.bin", b"\1" + pixels[0].tobytes()),
        "idx": Target(read, "t10k-images-idx3-ubyte", images, idx),
        "idx-gz": Target(read, "t10k-images-idx3-ubyte.gz", images, idx, pack=gzip.compress),
        "image": Target(read, "a/1.bmp", image_bytes("RGB", (8, 8), "BMP"), opened="."),
    }


def _models():
    whole = model_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    header = json.loads(whole[8:end])

    def with_header(text):
        return len(text).to_bytes(8, "little") + text + whole[end:]

    def with_description(text):
        metadata = {"__metadata__": {"rfgrn": text.decode(errors="replace")}}
        return with_header(json.dumps(header | metadata).encode())

    description = header["__metadata__"]["rfgrn"].encode()
    return {
        "model-header": Target(readers.model, "m", whole[8:end], pack=with_header),
        "model-description": Target(readers.model, "m", description, pack=with_description),
    }


def _texts_and_streams():
    tag = bytes(8) + pmt_symbol(b"key") + struct.pack(">BBIBx", 10, 8, 1, 1) + bytes(4) + b"\x06"
    messages = (b"\xf0\x5f\x01" + struct.pack("<QQ", offset, 1) + tag + bytes(16) for offset in (0, 9))
    return {
        "file-name": Target(readers.file_name, "name", b"g_2020-01-02_fc433.92MHz_2M4_250ksps_bw 12,5k.cu8"),
        "quantity": Target(readers.quantity, "text", b"-1,234,567.5e-1 kS/s"),
        "rtl_tcp": Target(readers.rtl_tcp_greeting, "sent", b"RTL0" + struct.pack(">II", 5, 29)),
        "zmq": Target(readers.zmq_messages, "sent", b"|".join(messages)),
    }


def _with_tar_checksums(tar):
    blocks = [tar[start : start + 512] for start in range(0, len(tar), 512)]
    for at, block in enumerate(blocks):
        if block[257:262] == b"ustar":
            blocks[at] = block[:148] + b"%06o\0 " % (256 + sum(block[:148] + block[156:])) + block[156:]
    return b"".join(blocks)
