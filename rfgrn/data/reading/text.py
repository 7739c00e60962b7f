"""JSON and XML, within limits on size, depth and the number of values.

Expat, which parses the XML, reads no other file and bounds what entities expand to.
"""

import json
from typing import Any

from rfgrn.errors import InputError

MAX_JSON_BYTES = 2**27
MAX_JSON_VALUES = 5_000_000  # in memory each takes up to 30 times its text
MAX_JSON_DEPTH = 100
MAX_XML_BYTES = 2**22

_CONTAINERS = (dict, list)


def check_json_bytes(n_bytes: int) -> None:
    """Refuse, before it is read or written, too large a text."""
    if n_bytes > MAX_JSON_BYTES:
        raise InputError(f"has metadata over the limit of {MAX_JSON_BYTES >> 20} MiB; split the recording")


def check_json(text: bytes) -> None:
    """Refuse a text that would take too much memory. Each value follows a comma or an opening bracket."""
    check_json_bytes(len(text))
    if len(text) > MAX_JSON_VALUES and sum(map(text.count, b",[{")) > MAX_JSON_VALUES:
        raise InputError(f"has metadata over the limit of {MAX_JSON_VALUES:,} values; split the recording")


def parse_json(text: bytes) -> Any:
    """The value of a JSON text, which is shallow enough to be printed, checked and written again."""
    check_json(text)
    too_deep = InputError(f"has metadata nested past the limit of {MAX_JSON_DEPTH} levels; mend the metadata")
    try:
        document = json.loads(text)
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise InputError(f"has metadata that is not JSON in UTF-8 ({error}); mend the metadata") from error
    level = [[document]]
    for _ in range(MAX_JSON_DEPTH + 1):
        contents = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [value for values in contents for value in values if type(value) in _CONTAINERS]):
            return document
    raise too_deep


def xml_fields(text: bytes) -> dict[str, str]:
    """The text of the first element of each name, at any depth and without its namespace."""
    from xml.etree import ElementTree

    if len(text) > MAX_XML_BYTES:
        raise InputError(f"has XML over the limit of {MAX_XML_BYTES >> 20} MiB; save the samples as SigMF")
    fields: dict[str, str] = {}
    for element in ElementTree.fromstring(text).iter():
        if value := (element.text or "").strip():
            fields.setdefault(element.tag.rpartition("}")[2], value)
    return fields
