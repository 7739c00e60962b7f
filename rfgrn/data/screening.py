"""Leaving out frames that hold no signal."""

from dataclasses import replace

import numpy as np

from rfgrn.data.dataset import Dataset, digests
from rfgrn.data.kinds import kind_of
from rfgrn.data.rows import RowSubset, chunks
from rfgrn.errors import InputError


def usable(dataset: Dataset) -> Dataset:
    """`dataset` without its frames that hold NaN or infinity or are all zero, nor its empty classes.

    An all-zero image is black, and stays.

    Frames on disk are read once, in chunks. The same pass records their digests, so that neither
    `digests` nor a second call reads them again, and so that `split` can keep duplicates together.

    Returns
    -------
    Dataset
        Its `notes` count what was left out.

    Raises
    ------
    InputError
        If no frame remains.

    Examples
    --------
    >>> x = np.ones((3, 2, 128), np.float32)
    >>> x[0] = 0
    >>> data = usable(Dataset(x, np.array([0, 1, 1]), ("BPSK", "QPSK")))
    >>> data.classes, data.notes
    (('QPSK',), ('Left out 1 of 3 frames: 1 all zero.',))
    """
    if len(dataset) == 0:
        raise InputError(f"{dataset.name}: holds no frames; give a data set with labelled frames")
    if isinstance(dataset.x, RowSubset) and dataset.x.digests is not None:
        return _without_empty_classes(dataset)

    on_disk = not isinstance(dataset.x, np.ndarray)
    found, hashes = [], []
    for chunk in chunks(dataset.x):
        found.append(faults(chunk))
        if on_disk:
            hashes.append(digests(chunk))
    if on_disk:
        dataset = replace(dataset, x=RowSubset(dataset.x, np.arange(len(dataset)), np.concatenate(hashes)))

    kind = dataset.kind
    faulty = {fault: np.concatenate([part[fault] for part in found]) for fault in found[0]}
    keep = ~np.logical_or(*faulty.values())
    if not keep.all():
        counts = " and ".join(f"{rows.sum():,} {fault}" for fault, rows in faulty.items() if rows.any())
        if not keep.any():
            raise InputError(
                f"{dataset.name}: has no usable {kind.noun} ({counts}); check how it was written"
            )
        note = f"Left out {(~keep).sum():,} of {len(keep):,} {kind.name}: {counts}."
        dataset = replace(dataset.subset(np.flatnonzero(keep)), notes=(*dataset.notes, note))
    return _without_empty_classes(dataset)


def faults(x: np.ndarray) -> dict[str, np.ndarray]:
    """For each way of holding no signal, which examples do."""
    rows = x.reshape(len(x), -1)
    with np.errstate(all="ignore"):
        peak = np.vecdot(rows, rows)  # the energy stands in for it, and takes one quick pass
    doubted = ~np.isfinite(peak) | (peak == 0)  # squares also overflow and underflow
    peak[doubted] = np.abs(rows[doubted]).max(axis=1)
    return {
        "with NaN or infinite values": ~np.isfinite(peak),
        "all zero": (peak == 0) & (not kind_of(x.shape[1:]).may_be_zero),
    }


def _without_empty_classes(dataset: Dataset) -> Dataset:
    present = np.bincount(dataset.y, minlength=len(dataset.classes)) > 0
    classes = tuple(name for name, here in zip(dataset.classes, present, strict=True) if here)
    return replace(dataset, y=(np.cumsum(present) - 1)[dataset.y], classes=classes)
