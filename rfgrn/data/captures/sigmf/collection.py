"""A .sigmf-collection: a list of recordings in the same folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.sidecar import with_ending
from rfgrn.data.captures.sigmf import pair
from rfgrn.data.captures.sigmf.meta import Fields, field, read_json
from rfgrn.data.captures.stored import whole_file
from rfgrn.data.captures.stretches import gathered
from rfgrn.data.reading.checks import naming
from rfgrn.data.reading.packed import MAX_MEMBERS
from rfgrn.errors import InputError

SUFFIXES = (".sigmf-collection",)


def recognises(path: Path, head: bytes) -> bool:
    return path.suffix.lower() in SUFFIXES


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    names = {_metadata_path(path, name): name for name in _names(read_json(whole_file(path)))}
    return gathered(one for meta_path, name in names.items() for one in _recordings(meta_path, name, given))


def _names(document: Any) -> list[str]:
    """A stream is an object with a name, or a pair of a name and a hash."""
    collection = document.get("collection") if isinstance(document, dict) else None
    streams = field(collection, "streams") if isinstance(collection, dict) else None
    if not streams or not isinstance(streams, list):
        raise InputError("lists no recordings in core:streams; give their folder")
    if len(streams) > MAX_MEMBERS:
        raise InputError(f"lists over {MAX_MEMBERS:,} recordings, which is the limit; give their folder")
    names = []
    for stream in streams:
        match stream:
            case {"name": str(name)} | [str(name), *_]:
                names.append(name)
            case _:
                raise InputError(f"has {stream!r:.80} in core:streams, which names no recording; mend it")
    return names


def _metadata_path(collection: Path, name: str) -> Path:
    base = Path(name.removesuffix(pair.META))
    if base.anchor or ".." in base.parts or not base.name:  # no name at all would be the folder's own
        raise InputError(f"lists {name!r:.80}, which is outside its folder; give that recording itself")
    meta_path = with_ending(collection.parent / base, pair.META)
    if meta_path is None:
        raise InputError(f"lists {name!r:.80}, which is missing; put its two files beside the collection")
    return meta_path


def _recordings(meta_path: Path, name: str, given: SampleFormat | None) -> list[Recording]:
    with naming(repr(name)):
        return pair.read(meta_path, given)


def with_hash(path: Path, name: str, digest: str) -> Fields | None:
    """The collection with a new hash for one recording's metadata; None if it does not list it."""
    with suppress(InputError, AttributeError, LookupError, TypeError):  # a broken one has no hash to keep
        document = read_json(whole_file(path))
        for stream in field(document["collection"], "streams"):
            name_key, hash_key = ("name", "hash") if isinstance(stream, dict) else (0, 1)
            if stream[name_key] == name:
                stream[hash_key] = digest
                return document
    return None
