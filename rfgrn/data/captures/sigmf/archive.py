"""SigMF archives of one or more recordings: .sigmf, .sigmf.gz, .sigmf.xz and .sigmf.zip."""

import posixpath
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from rfgrn.data.captures import unpack
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.sigmf.layout import sigmf_recordings
from rfgrn.data.captures.sigmf.meta import Metadata, read_json
from rfgrn.data.captures.sigmf.pair import DATA, META, dataset_name
from rfgrn.data.captures.stretches import gathered
from rfgrn.data.reading.checks import check_expansion, naming
from rfgrn.errors import InputError

SUFFIXES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.bz2", ".sigmf.zip", ".sigmf.tar", ".sigmf.tar.gz")


def recognises(path: Path, head: bytes) -> bool:
    return path.name.lower().endswith(SUFFIXES) and unpack.is_archive(head)


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    return gathered(_recordings(path, given))


def _recordings(path: Path, given: SampleFormat | None) -> Iterator[Recording]:
    members = unpack.members(path)
    by_lower_name = {name.lower(): data for name, data in members.items()}
    # macOS adds a hidden twin of each member, with the same suffix.
    names = sorted(name for name in members if name.lower().endswith(META) and "/._" not in f"/{name}")
    if not names:
        raise InputError(f"is an archive without a {META} file; unpack it and give its contents")
    n_bytes = 0  # many recordings may name one data file
    for name in names:
        base = name[: -len(META)]
        with naming(repr(base)) if len(names) > 1 else nullcontext():
            metadata = Metadata(read_json(members[name]))
            dataset = dataset_name(metadata)
            data_name = posixpath.join(posixpath.dirname(name), dataset) if dataset else base + DATA
            choices = members.get(data_name), members.get(base + DATA), by_lower_name.get(data_name.lower())
            data = next((choice for choice in choices if choice is not None), None)
            if data is None:
                raise InputError(f"lacks the data file {data_name!r:.200}; pack it with its metadata")
            check_expansion(n_bytes := n_bytes + len(data), path.stat().st_size)
            label = f"{path}:{base}" if len(names) > 1 else str(path)
            recordings = sigmf_recordings(label, path, metadata, data, given)
        yield from recordings
