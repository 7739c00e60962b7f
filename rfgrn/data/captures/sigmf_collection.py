"""A .sigmf-collection: a list of recordings in the same folder."""

from contextlib import suppress
from pathlib import Path

from rfgrn.data.captures import sigmf_pair
from rfgrn.data.captures.beside import with_ending
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import SampleFormat
from rfgrn.data.captures.sigmf_meta import Fields, field, read_json
from rfgrn.data.captures.stored import whole_file
from rfgrn.data.formats.checks import naming
from rfgrn.errors import InputError

SUFFIXES = (".sigmf-collection",)


def recognises(path: Path, head: bytes) -> bool:
    return path.suffix.lower() in SUFFIXES


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    streams = field(read_json(whole_file(path))["collection"], "streams")
    if not streams or not isinstance(streams, list):
        raise InputError("lists no recordings in core:streams; give their folder")
    recordings = []
    for name in dict.fromkeys(
        stream["name"] if isinstance(stream, dict) else stream[0] for stream in streams
    ):
        if Path(name).anchor or ".." in Path(name).parts:
            raise InputError(f"lists {name!r:.80}, which is outside its folder; give that recording itself")
        meta_path = with_ending(path.parent / name.removesuffix(sigmf_pair.META), sigmf_pair.META)
        if meta_path is None:
            raise InputError(f"lists {name!r:.80}, which is missing; put its two files beside the collection")
        with naming(repr(name)):
            recordings += sigmf_pair.read(meta_path, given)
    return recordings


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
