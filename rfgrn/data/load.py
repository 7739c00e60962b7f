"""Opening a data set of any known format, and saving one."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats import hisarmod, image_folder, npz, radioml2016, radioml2018, torchvision
from rfgrn.data.reading import checks
from rfgrn.data.reading.discovery import GIT_LFS, GIT_LFS_POINTER
from rfgrn.data.rows import is_large
from rfgrn.data.screening import usable
from rfgrn.errors import InputError
from rfgrn.files import atomic_write

# The first that recognises a path reads it.
FORMATS = (npz, hisarmod, radioml2018, torchvision, radioml2016, image_folder)


def load_dataset(
    path: str | os.PathLike[str], *, format: str | None = None, rate_hz: float | None = None
) -> Dataset:
    """Read a RadioML 2016 or 2018, RML22, HisarMod, CIFAR, MNIST or .npz data set, or a folder of images.

    It also takes annotated SigMF recordings, or a folder with one folder of captures a class, and cuts
    tuned frames from them. `format` and `rate_hz` are for captures that do not state their own.

    Frames that hold NaN or infinity or are all zero are left out, with a note. The exception is a large
    HDF5 or .npz set, whose frames stay on disk unread: `rfgrn.data.screening.usable` screens those.

    Returns
    -------
    Dataset
        Its name is that of the file.

    Raises
    ------
    InputError
        If the file is missing, cut, empty or of another kind, or would run code.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/own.npz", x=np.ones((2, 128), complex), y=["BPSK", "QPSK"])
    ...     data = load_dataset(f"{folder}/own.npz")
    >>> data.name, data.x.shape, data.classes
    ('own.npz', (2, 2, 128), ('BPSK', 'QPSK'))
    """
    path = Path(path).expanduser()
    with checks.naming(path):
        dataset = replace(_read(path, format, rate_hz), name=Path(os.path.normpath(path.absolute())).name)
        if not isinstance(dataset.x, np.ndarray):
            if is_large(dataset.x.shape):
                return dataset
            dataset = replace(dataset, x=dataset.x[:])
    return usable(dataset)


def save_dataset(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """Write a data set atomically, a chunk of frames at a time.

    A name ending in .h5 or .hdf5 gives RadioML 2018's layout, and any other an .npz file.

    Examples
    --------
    >>> import rfgrn, tempfile
    >>> data = rfgrn.generate_dataset(classes=["BPSK", "QPSK"], frames_per_cell=5, snr_db=[10])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_dataset(data, f"{folder}/small.npz")
    ...     len(load_dataset(f"{folder}/small.npz"))
    10
    """
    file_format = radioml2018 if Path(path).suffix.lower() in radioml2018.SUFFIXES else npz
    with atomic_write(path) as file:
        file_format.write(dataset, file)


def _read(path: Path, format: str | None, rate_hz: float | None) -> Dataset:
    head = b""
    if not path.is_dir():
        if path.stat().st_size == 0:  # also pipes and devices, which opening could block on
            raise InputError("is empty; download or write it again")
        with path.open("rb") as file:
            head = file.read(512)
    file_format = next((known for known in FORMATS if known.recognises(path, head)), None)
    if path.suffix.lower().startswith(".sigmf") or (path.is_dir() and not file_format):
        from rfgrn.data import recordings  # loads the readers of captures, and the detector

        return recordings.read(path, format=format, rate_hz=rate_hz)
    if file_format:
        return file_format.read(path)
    if head.startswith(GIT_LFS):
        raise InputError(f"is {GIT_LFS_POINTER}")
    raise InputError(
        f"is not a known data set (it starts {head[:12]!r}); "
        "give a RadioML pickle or HDF5 file, an .npz file, or a folder of HisarMod, recordings or images"
    )
