"""SigMF metadata: reading it as it is found in the wild, and checking it against the specification.

What rfgrn writes there carries a digest of itself. Once the digest no longer fits, that part is the user's.
"""

import hashlib
import json
import math
import re
from bisect import bisect_right
from functools import cache
from operator import itemgetter
from typing import Any

from rfgrn.data.captures.quantities import stated_hz
from rfgrn.data.captures.stored import ByteRuns
from rfgrn.data.reading.text import check_json_bytes, parse_json
from rfgrn.errors import InputError

MAX_ANNOTATIONS = 250_000
_VALIDATED = 100  # of the captures and of the annotations: the schema takes 0.1 ms for each
_START = itemgetter(0)

Fields = dict[str, Any]


_GENERATOR = re.compile(r"rfgrn .* #([0-9a-f]{8}) \(model-labelled\)")


class Metadata:
    """One .sigmf-meta file.

    Attributes
    ----------
    document : dict
        The whole file, unchanged.
    body : dict
        The part of it with `global`, which some data sets nest one level down.
    captures : list of (int, dict)
        Each capture after its first sample in the file: in order, and covering the file from its start.
    """

    def __init__(self, document: Any) -> None:
        nested = list(document.values()) if isinstance(document, dict) else []
        bodies = [part for part in (document, *nested) if isinstance(part, dict) and "global" in part]
        if not bodies or not isinstance(bodies[0]["global"], dict):
            raise InputError(
                'has no "global" object, so it is not SigMF metadata; give the data file and --format'
            )
        self.document: Fields = document
        self.body: Fields = bodies[0]
        self.header: Fields = self.body["global"]
        self.annotations = self._list("annotations")
        captures = self._list("captures")
        origin = self.index_origin(captures)
        self.captures = sorted(
            ((count(item, "sample_start") - origin, item) for item in captures), key=_START
        )
        if not self.captures or self.captures[0][0]:
            self.captures.insert(0, (0, {}))

    def index_origin(self, items: list[Fields]) -> int:
        """The index that `items` give to the file's first sample.

        By the specification it is core:offset, but some writers count from 0, as a smaller index shows.
        """
        offset = count(self.header, "offset")
        return offset if not offset or all(position(item, "sample_start") >= offset for item in items) else 0

    def capture_at(self, sample: int) -> tuple[Fields, int | None]:
        """The capture that holds a sample of the file, and where the next one starts."""
        following = bisect_right(self.captures, sample, key=_START)
        end = self.captures[following][0] if following < len(self.captures) else None
        return self.captures[following - 1][1], end

    def rate_hz(self, capture: Fields) -> float | None:
        """A capture's rate. SDRangel gives each its own, and leaves the global one at the first."""
        own = capture.get("sdrangel:sample_rate", field(capture, "sample_rate"))
        return stated_hz(own) or stated_hz(number(self.header, "sample_rate"))

    def _list(self, key: str) -> list[Fields]:
        items = self.body.get(key) or []
        items = [items] if isinstance(items, dict) else items
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InputError(f'has "{key}" that are not a list of objects; mend the metadata')
        if len(items) > MAX_ANNOTATIONS:
            raise InputError(
                f"has {len(items):,} {key}, over the limit of {MAX_ANNOTATIONS:,}; split the recording"
            )
        return items

    def violation(self) -> str | None:
        """The first way in which it breaks the `sigmf` package's schema, if any."""
        if self.body is not self.document:
            return "it is nested in another object"
        shortened = _shortened(self.body) | {"global": _shortened(self.header)}
        error = next(_validator().iter_errors(shortened), None)
        return f"{error.json_path}: {error.message}"[:120] if error else None


def _shortened(fields: Fields) -> Fields:
    return {key: value[:_VALIDATED] if isinstance(value, list) else value for key, value in fields.items()}


@cache
def _validator() -> Any:
    """`sigmf.validate` checks the schema itself on every call, which a batch of files cannot afford."""
    from jsonschema.validators import validator_for
    from sigmf.schema import get_schema

    schema = get_schema()
    return validator_for(schema)(schema)


def read_json(data: ByteRuns) -> Any:
    """The JSON value in these bytes, within the limits on metadata."""
    check_json_bytes(len(data))
    return parse_json(data.read(0, len(data)).tobytes())


def field(fields: Fields, name: str) -> Any:
    """A core field, which some writers leave without its namespace; None if it is absent."""
    return fields.get(f"core:{name}", fields.get(name))


def number(fields: Fields, name: str) -> float | None:
    """A core field that is a number, perhaps in quotes."""
    value = field(fields, name)
    if value is None:
        return None
    try:
        if math.isfinite(float(value)) and not isinstance(value, bool):
            return float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"has core:{name} {value!r:.40}, which is not a number; mend the metadata")


def count(fields: Fields, name: str, default: int = 0) -> int:
    """A core field that counts samples, bytes or channels."""
    value = number(fields, name)
    if value is None:
        return default
    if value < 0 or not value.is_integer():
        raise InputError(f"has core:{name} {value:g}, which is not a count; mend the metadata")
    return field(fields, name) if isinstance(field(fields, name), int) else int(value)


def position(annotation: Fields, name: str, default: int = 0) -> int:
    """`count` for the ends of an annotation. One that was drawn with a mouse may lie between samples."""
    value = number(annotation, name)
    return round(value) if value and value > 0 and value % 1 else count(annotation, name, default)


def digest(fields: Fields) -> str:
    """A hash that survives another program saving the fields in its own order, or 2e6 as 2000000.

    A centre of 0 stands for none.
    """
    plain = {
        key: f"{value:.12g}" if isinstance(value, float) and value % 1 else _whole(value)
        for key, value in fields.items()
        if value not in (None, "") and (key, value) != ("core:frequency", 0)
    }
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:8]


def signed(annotation: Fields, generator: str) -> Fields:
    """The annotation, marked as a model's."""
    version = generator.removeprefix("rfgrn").strip()
    return annotation | {"core:generator": f"rfgrn {version} #{digest(annotation)} (model-labelled)"}


def is_signed(annotation: Fields) -> bool:
    """Whether rfgrn wrote it, whatever happened to it afterwards."""
    return _signature(annotation) is not None


def is_model_labelled(annotation: Fields) -> bool:
    """Whether it is as rfgrn wrote it. Such a label is a guess, and must not be trained on as the user's."""
    signature = _signature(annotation)
    return signature is not None and signature == digest(annotation | {"core:generator": None})


def _signature(annotation: Fields) -> str | None:
    found = _GENERATOR.fullmatch(str(field(annotation, "generator")))
    return found[1] if found else None


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) else value
