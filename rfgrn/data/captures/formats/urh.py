"""Universal Radio Hacker's .coco: a compressed tar archive of one raw file. Its other files are plain raw."""

from pathlib import Path

from rfgrn.data.captures import unpack
from rfgrn.data.captures.plausibility import Evidence, settle_format
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat
from rfgrn.data.captures.stretches import Stretch, join_stretches
from rfgrn.errors import InputError

SUFFIXES = (".coco",)


def recognises(path: Path, head: bytes) -> bool:
    return path.suffix.lower() in SUFFIXES and unpack.is_archive(head)


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    found = list(unpack.members(path).values())
    if len(found) != 1:
        raise InputError(f"holds {len(found)} files, where URH writes one; unpack it and give its contents")
    data = found[0]
    sample_format, notes = settle_format(Evidence(data), FORMATS["cf32"], "its name", given)
    segments = join_stretches(data.source, [Stretch(*data.runs[0])], sample_format)
    return [Recording(str(path), segments, None, f"URH archive, {sample_format.name}", path, notes=notes)]
