"""Files in the formats that rfgrn reads but does not write."""

import io
import json
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import soundfile
from PIL import Image
from scipy.io import savemat


def tone(n):
    """A noisy tone on a grid of 1/128, which every signed format holds exactly."""
    noise = np.random.default_rng(0).normal(0, 4, 2 * n).view(complex)
    return (np.round(30 * np.exp(0.3j * np.arange(n)) + noise) / 128).astype(np.complex64)


def written(write):
    """The bytes that `write` puts in a file."""
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def sigmf_meta(captures=({"sample_start": 0},), annotations=(), **header):
    """Keys without a namespace are `core`'s."""

    def core(fields):
        return {key if ":" in key else f"core:{key}": value for key, value in fields.items()}

    header = {"datatype": "cf32_le", "version": "1.2.0", "sample_rate": 1000} | header
    lists = {"captures": list(map(core, captures)), "annotations": list(map(core, annotations))}
    return json.dumps({"global": core(header), **lists}).encode()


def wav_bytes(*chunks):
    """A 16-bit stereo file of chunks, each a name and contents, and perhaps the size to state."""
    parts = [b"RIFF\0\0\0\0WAVEfmt ", struct.pack("<IHHIIHH", 16, 1, 2, 48000, 192000, 4, 16)]
    for name, data, *stated in chunks:
        parts += [name, struct.pack("<I", *stated or [len(data)]), data, b"\0" * (len(data) % 2)]
    return b"".join(parts)


def sound_bytes(iq, format, subtype="PCM_16", rate_hz=250_000):
    pairs = iq.view("f4").reshape(-1, 2)
    return written(lambda file: soundfile.write(file, pairs, rate_hz, subtype, format=format))


def sdriq_header(bits=16):
    """1 MS/s at 10 GHz, as for the other headers here that have a tuning."""
    fields = struct.pack("<IQQII", 10**6, 10**10, 0, bits, 0)
    return fields + struct.pack("<I", zlib.crc32(fields))


def ziq_header(bits=16, *, compressed=False, note=b"{}"):
    return b"ZIQ_" + struct.pack("<?BQQ", compressed, bits, 10**6, len(note)) + note


def blue_bytes(data, code=b"CI", order="<", *, detached=False, frame=0):
    """With the centre in an extended header after the samples. Frames have a pause after each."""
    head, held = bytearray(512), b"" if detached else data + bytes(-len(data) % 512)
    head[:12] = b"BLUE" + 2 * (b"EEEI" if order == "<" else b"IEEE")
    keywords = struct.pack(f"{order}ihbc3s5s", 16, 13, 2, b"A", b"abc", b"ID")
    keywords += struct.pack(f"{order}ihbcd8s", 24, 16, 7, b"D", 1e10, b"RF_FREQ")
    places = (1 + len(held) // 512, len(keywords), 0 if detached else 512, len(data))
    struct.pack_into(f"{order}i8xiiddi2s", head, 12, detached, *places, 2000 if frame else 1000, code)
    struct.pack_into(f"{order}dii8xd", head, 264, 1e-6, 1, frame, 1.0)
    return bytes(head) + held + keywords


def baseband_bytes(data, code=4, width=4, metadata=b""):
    head = b"BasebandVer1.0.0    " + struct.pack("<dIIdI", 1e6, 1, 1, 1e10, bool(metadata))
    return head + metadata + struct.pack("<BIII", code, width, len(data) // width, 1) + data


def wv_bytes(data, tags=b""):
    padding = b"{EMPTYTAG-4:#}{:}"
    return b"{TYPE: SMU-WV,0}{CLOCK:1e+06}%b%b{WAVEFORM-%d:#%b}" % (tags, padding, len(data) + 1, data)


def xml_bytes(root, **fields):
    return f"<{root}>{''.join(f'<{key}>{value}</{key}>' for key, value in fields.items())}</{root}>".encode()


def iq_tar_xml(**fields):
    usual = {"Clock": 1e6, "Format": "complex", "DataType": "int16", "DataFilename": "a.int16"}
    centre = '<CenterFrequency unit="Hz">1e10</CenterFrequency>'
    return xml_bytes("RS_IQ_TAR_FileFormat", **usual | fields, UserData=centre)


def tiq_bytes(data):
    fields = xml_bytes("Simple", SamplingFrequency=1e6, Frequency=1e10, NumberSamples=len(data) // 8)
    return (b'<DataFile offset="000001024" xmlns="urn:a">%b</DataFile>' % fields).ljust(1024) + data


def digital_rf_bytes(pairs, index, *, continuous=False):
    """One rf@ file at 1 MS/s, from int16 `pairs` of shape (n, n_subchannels, 2)."""
    dtype = np.dtype([("r", "<i2"), ("i", "<i2")])

    def write(stored):
        with h5py.File(stored, "w") as file:
            filler = np.array((-(2**15), -(2**15)), dtype)
            data = file.create_dataset("rf_data", data=pairs.view(dtype)[..., 0], fillvalue=filler)
            data.attrs.update(sample_rate_numerator=3 * 10**6, sample_rate_denominator=3)
            data.attrs["is_continuous"] = int(continuous)
            file["rf_data_index"] = np.array(index, "u8")

    return written(write)


def pmt_symbol(text):
    return struct.pack(">BH", 2, len(text)) + text


def gnuradio_header(n_bytes, time_s, centre_hz=433e6):
    """A File Meta Sink's header for cf32 at 1 kS/s."""

    def pmt_dict(fields):
        return b"".join(b"\x09\x07" + pmt_symbol(key) + value for key, value in fields.items()) + b"\x06"

    extras = pmt_dict({b"rx_freq": struct.pack(">Bd", 4, centre_hz)})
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
    return pmt_dict(fields) + extras


def hdf5_bytes(arrays, *, matlab=False):
    """Each array is its values, or the arguments of `create_dataset`."""

    def write(stored):
        with h5py.File(stored, "w", userblock_size=512 * matlab) as file:
            for name, array in arrays.items():
                file.create_dataset(name, **array if isinstance(array, dict) else {"data": array})
        stored.seek(0)
        stored.write((b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM") * matlab)

    return written(write)


def mat73_bytes(**variables):
    def stored(value):
        value = np.atleast_2d(value).T
        if value.dtype.kind == "c":
            value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
        return {"data": value, "compression": "gzip"}

    return hdf5_bytes({name: stored(value) for name, value in variables.items()}, matlab=True)


def mat5_bytes(variables, **options):
    return written(lambda file: savemat(file, variables, **options))


def npy_bytes(array):
    return written(lambda file: np.save(file, array))


def idx_header(*shape):
    return struct.pack(f">2xBB{len(shape)}I", 8, len(shape), *shape)


def image_bytes(mode, size, format="PNG"):
    """A blank image."""
    return written(lambda file: Image.new(mode, size).save(file, format))


def tar_header(name, **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_bytes(members):
    """Each member is its contents, or the fields of a header that has none."""
    parts = (
        tar_header(name, **held)
        if isinstance(held, dict)
        else tar_header(name, size=len(held)) + held + bytes(-len(held) % 512)
        for name, held in members.items()
    )
    return b"".join(parts) + bytes(1024)


def zip_bytes(members, method=zipfile.ZIP_DEFLATED):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name) if isinstance(name, str) else name, content, method)

    return written(write)


def model_bytes(**description):
    """An untrained GRN, with these fields of its description replaced."""
    import safetensors.torch
    import torch

    from rfgrn.data.kinds import FRAMES
    from rfgrn.grn.classifier import Classifier
    from rfgrn.grn.recipe import Recipe

    torch.manual_seed(0)
    classifier = Classifier(Recipe(network="lenet"), 2, (2, 32), None, kind=FRAMES)
    readings = classifier.extractor.prepare(torch.ones(1, 2, 32))
    vectors = {
        "feature": classifier.extractor.features(readings),
        "joint": classifier.joint_vectors(readings, 1),
    }
    tensors = {
        f"classifier.{k}": v.contiguous() for k, v in classifier.state_dict().items() if "head" not in k
    }
    tensors |= {"seen": torch.arange(3), "validation.answer": torch.arange(2)}
    tensors["validation.log_density"] = torch.zeros(2)
    for name, n_dims in (
        (f"{k}_densities.{label}", v.shape[1]) for k, v in vectors.items() for label in "01"
    ):
        shapes = {"weights": (1,), "means": (1, n_dims), "loadings": (1, n_dims, 2), "noise_variances": (1,)}
        tensors |= {f"{name}.{part}": torch.rand(shape) + 0.5 for part, shape in shapes.items()}
    origin = {"data": "a", "description": "", "frames": 9, "snr_db": [0, 1], "seed": 0, "release": "0"}
    usual = {
        "format": 1, "classes": ["a", "b"], "length": 32, "leading_axes": [2], "bounds": None,
        "feature_scale": 1.0, "origin": origin | {"added": {}, "samples_per_symbol": 8},
        "recipe": {"network": "lenet", "head": "map", "epochs": 1, "attack_psr_db": [-20, -10]},
    }  # fmt: skip
    return safetensors.torch.save(tensors, {"rfgrn": json.dumps(usual | description)})


def write_folder(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
