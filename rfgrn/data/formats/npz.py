"""Plain NumPy archives: what users write with `numpy.savez`, and what `save_dataset` writes."""

import math
import os
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rfgrn.data.dataset import Dataset, as_examples, stated_symbol_length
from rfgrn.data.reading import checks, packed
from rfgrn.data.reading.on_disk import FileFrames, read_npy_header
from rfgrn.data.rows import chunks
from rfgrn.errors import InputError

_VERSION = 1
_IN_MEMORY_BYTES = 2**31  # smaller frames are read whole: that checks their CRC, and finds their overlaps
_NAME_LENGTHS_AT = 26  # in a zip member's header
# The keys accepted for each field, in any case, best first. The field's own name is what is written.
_KEYS = {
    "x": ("x", "frames", "iq", "data", "samples", "signals", "images", "x_train", "train_images"),
    "y": ("label", "labels", "y", "modulation", "mod", "target", "targets", "y_train", "train_labels"),
    "x_test": ("x_test", "test_images"),
    "y_test": ("y_test", "test_labels"),
    "classes": ("classes", "class_names", "label_names", "mods"),
    "snr_db": ("snr_db", "snr", "snrs", "z"),
    "groups": ("groups", "group", "recording", "recordings"),
    "given_test": ("given_test",),
    "tuned": ("tuned",),
    "own_snr_db": ("own_snr_db",),
    "samples_per_symbol": ("samples_per_symbol", "sps"),
    "description": ("description",),
    "notes": ("notes",),
    "rfgrn_version": ("rfgrn_version",),
}


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read(path: Path) -> Dataset:
    fields = _read_fields(path)
    if fields.get("rfgrn_version", _VERSION) > _VERSION:
        raise InputError("was written by a newer rfgrn; upgrade rfgrn to read it")
    if "x_test" in fields and "y_test" in fields:
        training = checks.Part(fields["x"], fields["y"], False)
        test = checks.Part(fields["x_test"], fields["y_test"], True)
        fields["x"], fields["y"], _ = checks.joined([training, test])
        fields["given_test"] = np.arange(len(fields["y"])) >= len(training.y)
    x = fields["x"] if isinstance(fields["x"], FileFrames) else as_examples(fields["x"])
    checks.check_size(n := len(x), x.shape[2])
    y, classes = _labels(fields["y"], fields.get("classes"), n)
    snr_db, groups, given_test = (fields.get(field) for field in ("snr_db", "groups", "given_test"))
    return Dataset(
        x,
        y,
        classes,
        snr_db=None if snr_db is None else checks.snr_labels(snr_db, n),
        groups=None if groups is None else _numbered(checks.per_frame(groups, n, "groups")),
        given_test=None if given_test is None else checks.per_frame(given_test, n, "given_test") != 0,
        description=" ".join(_strings(fields.get("description", np.array("NumPy arrays")))),
        notes=tuple(_strings(fields.get("notes", np.array([])))),
        tuned=bool(np.all(fields.get("tuned", False))),
        own_snr_db=checks.snr_labels(fields["own_snr_db"], n) if "own_snr_db" in fields else None,
        samples_per_symbol=stated_symbol_length(fields.get("samples_per_symbol")),
    )


def write(dataset: Dataset, file: BinaryIO) -> None:
    """Write all of a data set, for `numpy.load` too. The same data set always gives the same bytes."""
    fields = {
        "y": dataset.y,
        "classes": np.array(dataset.classes, str),
        "snr_db": dataset.snr_db,
        "groups": dataset.groups,
        "given_test": dataset.given_test,
        "tuned": dataset.tuned or None,
        "own_snr_db": dataset.own_snr_db,
        "samples_per_symbol": dataset.samples_per_symbol,
        "description": dataset.description,
        "notes": np.array(dataset.notes, str),
        "rfgrn_version": _VERSION,
    }
    header = {"descr": "<f4", "fortran_order": False, "shape": tuple(map(int, dataset.x.shape))}
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("x.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for chunk in chunks(dataset.x):
                member.write(chunk.data.cast("B"))
        for field, value in fields.items():
            if value is not None:
                with archive.open(f"{field}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def _read_fields(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        names = (member.filename for member in packed.zip_members(archive, path.stat().st_size))
        members = {name[:-4].lower(): name for name in names if name.endswith(".npy")}
        if not members:
            raise InputError("is a zip archive without NumPy arrays; unpack it and give the data it holds")
        chosen = {
            field: members[key] for field, keys in _KEYS.items() for key in keys[::-1] if key in members
        }
        for field, what in (("x", "frames or images"), ("y", "labels")):
            if field not in chosen:
                raise InputError(
                    f"has no array of {what} among {', '.join(list(members)[:8])}; "
                    f"name it {_KEYS[field][0]!r}"
                )
        fields = {}
        if "x_test" not in chosen and (frames := _frames_on_disk(path, archive, chosen["x"])):
            fields["x"] = frames
            del chosen["x"]
        checks.check_memory(sum(archive.getinfo(name).file_size for name in chosen.values()))
        return fields | {field: _read_array(archive, name) for field, name in chosen.items()}


def _frames_on_disk(path: Path, archive: zipfile.ZipFile, name: str) -> FileFrames | None:
    """The frames in place, if they are many and lie end to end, as `numpy.savez` leaves them."""
    member = archive.getinfo(name)
    if member.compress_type != zipfile.ZIP_STORED or member.file_size < _IN_MEMORY_BYTES:
        return None
    with path.open("rb") as file:
        file.seek(member.header_offset + _NAME_LENGTHS_AT)
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)  # past the name and the extra field
        start = file.tell()
        shape, fortran_order, dtype, header_bytes = read_npy_header(file)
    frames = (dtype.kind, len(shape)) == ("c", 2) or (
        dtype.kind in "fi" and len(shape) == 3 and 2 in shape[1:]
    )
    if fortran_order or not frames or header_bytes + math.prod(shape) * dtype.itemsize != member.file_size:
        return None
    return FileFrames(path, start + header_bytes, dtype, shape)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        shape, _, dtype, _ = read_npy_header(member)
        if dtype.hasobject:
            raise InputError(
                f"has pickled Python objects in {name[:-4]!r}, which could run code; "
                "save it as numbers, or as text with .astype(str)"
            )
        if math.prod(shape) * max(dtype.itemsize, 1) > archive.getinfo(name).file_size:
            raise InputError(f"is cut short: {name[:-4]!r} should have shape {shape}; write it again")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _labels(labels: np.ndarray, classes: np.ndarray | None, n: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """`y` and `classes` from names, numbers or one-hot rows, with or without a list of classes."""
    if labels.ndim == 2 and len(labels) == n and labels.shape[1] > 1 and labels.dtype.kind in "fiub":
        labels = checks.from_one_hot(labels)
    labels = checks.per_frame(labels, n, "the array of labels")
    if labels.dtype.kind not in "SU":
        if labels.dtype.kind not in "fiub" or not np.array_equal(labels, np.rint(np.nan_to_num(labels))):
            raise InputError("has labels that are neither names nor whole numbers; give each frame a class")
        labels = labels.astype(np.int64)
        if classes is not None:
            return checks.named_classes(labels, _strings(classes))
    names, indices = np.unique(labels, return_inverse=True)
    return checks.named_classes(indices, _strings(names))


def _numbered(groups: np.ndarray) -> np.ndarray:
    return groups if groups.dtype.kind in "iu" else np.unique(groups, return_inverse=True)[1]


def _strings(array: np.ndarray) -> list[str]:
    return [item.decode() if isinstance(item, bytes) else str(item) for item in array.ravel().tolist()]
