"""Plain NumPy archives: what users write with `numpy.savez`, and what `save_dataset` writes."""

import os
import zipfile
from pathlib import Path

import numpy as np

from rfgrn.data.dataset import Dataset, as_examples
from rfgrn.data.formats import checks
from rfgrn.data.formats.parts import Part, joined
from rfgrn.data.rows import chunks
from rfgrn.errors import InputError
from rfgrn.files import atomic_write

_VERSION = 1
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
        parts = Part(fields["x"], fields["y"], False), Part(fields["x_test"], fields["y_test"], True)
        fields["x"], fields["y"], _ = joined(parts)
        fields["given_test"] = np.arange(len(fields["y"])) >= len(parts[0].y)
    x = as_examples(fields["x"])
    checks.check_size(len(x), x.shape[2])
    y, classes = _labels(fields["y"], fields.get("classes"), len(x))
    snr_db, groups, given_test = (fields.get(field) for field in ("snr_db", "groups", "given_test"))
    return Dataset(
        x,
        y,
        classes,
        snr_db=None if snr_db is None else checks.snr_labels(snr_db, len(x)),
        groups=None if groups is None else _numbered(checks.per_frame(groups, len(x), "groups")),
        given_test=None if given_test is None else checks.per_frame(given_test, len(x), "given_test") != 0,
        description=" ".join(_strings(fields.get("description", np.array("NumPy arrays")))),
        notes=tuple(_strings(fields.get("notes", np.array([])))),
        tuned=bool(np.all(fields.get("tuned", False))),
        own_snr_db=checks.snr_labels(fields["own_snr_db"], len(x)) if "own_snr_db" in fields else None,
    )


def save_dataset(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """Write a data set atomically as .npz, which `load_dataset` and `numpy.load` both read.

    Frames that are on disk are copied in chunks. The same data set always gives the same bytes.
    """
    fields = {
        "y": dataset.y,
        "classes": np.array(dataset.classes, str),
        "snr_db": dataset.snr_db,
        "groups": dataset.groups,
        "given_test": dataset.given_test,
        "tuned": dataset.tuned or None,
        "own_snr_db": dataset.own_snr_db,
        "description": dataset.description,
        "notes": np.array(dataset.notes, str),
        "rfgrn_version": _VERSION,
    }
    header = {"descr": "<f4", "fortran_order": False, "shape": tuple(map(int, dataset.x.shape))}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        with archive.open("x.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for chunk in chunks(dataset.x):
                member.write(chunk.data.cast("B"))
        for field, value in fields.items():
            if value is not None:
                with archive.open(f"{field}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def _read_fields(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        members = {name[:-4].lower(): name for name in archive.namelist() if name.endswith(".npy")}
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
        checks.check_memory(sum(archive.getinfo(name).file_size for name in chosen.values()))
        return {field: _read_array(archive, name) for field, name in chosen.items()}


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        try:
            return np.lib.format.read_array(member, allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                f"has pickled Python objects in {name[:-4]!r}, which could run code; "
                "save it as numbers, or as text with .astype(str)"
            ) from error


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
