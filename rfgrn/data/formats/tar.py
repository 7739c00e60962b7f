"""A RadioML 2016 pickle inside the tar archive that it is published in. Nothing is written to disk."""

from pathlib import Path

from rfgrn.data.dataset import Dataset
from rfgrn.data.formats import radioml2016, radioml2018
from rfgrn.data.reading import checks, packed
from rfgrn.errors import InputError

_NOT_UNPACKED = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")


def recognises(path: Path, head: bytes) -> bool:
    return packed.is_plain_tar(head) or packed.is_compressed(head) or head.startswith(_NOT_UNPACKED)


def read(path: Path) -> Dataset:
    with path.open("rb") as stored:
        if stored.peek().startswith(_NOT_UNPACKED):
            raise InputError("is packed with zstd, 7-Zip or RAR; unpack it and give the data file")
    dataset = None
    for member, file in packed.tar_members(path):
        head = file.peek()
        if head.startswith(radioml2018.MAGIC):
            raise InputError(
                "holds an HDF5 file, which cannot be read inside an archive; "
                f"unpack it with `tar -xf` ({member.size / 1e9:.1f} GB) and give {member.name!r:.200}"
            )
        checks.check_memory(member.offset_data + member.size)
        if radioml2016.recognises(path, head):
            if dataset is not None:
                raise InputError("holds several pickles; unpack it and give one of them")
            dataset = radioml2016.read_stream(file, member.size)
    if dataset is None:
        raise InputError("is a tar archive without a RadioML pickle; unpack it and give the data file")
    return dataset
