"""NumPy's .npy files. Only the header is parsed, so nothing is unpickled."""

from pathlib import Path

from numpy.lib import format as npy_format

from rfgrn.data.captures.arrays import IF_IQ, as_segments, samples_in_file
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.stored import Source
from rfgrn.data.reading.on_disk import read_npy_header

SUFFIXES = (".npy",)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(npy_format.MAGIC_PREFIX)


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    with path.open("rb") as file:
        shape, fortran_order, dtype, offset = read_npy_header(file)
    samples = samples_in_file(Source(path), offset, shape[::-1] if fortran_order else shape, dtype)
    description = f"NumPy, {dtype.name}"
    segments, is_complex = as_segments(samples), dtype.kind == "c"
    return [Recording(str(path), segments, None, description, path, declares_iq=is_complex, advice=IF_IQ)]
