"""An external model's classes, as people write them on a command line or in a file's metadata."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched, pairwise
from typing import Any

from rfgrn.errors import InputError
from rfgrn.radio.names import canonical_name

_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\uff0c", "''\"\",", "\ufeff")
_ASSIGNMENT = re.compile(r"^[A-Za-z_][\w.]*\s*(:[^=\n]+)?=\s*(?!\s*\d+\s*([,;\n]|$))")  # classes: list[str] =
_KEY = re.compile(r"^[A-Za-z_][\w. ]*:(?=[ \t]*[\[{\r\n'\"]|[ \t]+[^:\n]*[A-Za-z][^:\n]*$)\s*")  # as in YAML
_SCALAR = re.compile(r"np\.(?:str_|bytes_|u?int\d+)\(([^()]*)\)")  # as NumPy 2 prints one
_OPENING = re.compile(r"^([\w.]*\(|[\[{\s])+")  # array([, categorical({
_QUOTED = re.compile(r"""b?(['"`])(.*?)\1|[#%].*""")  # or a comment, which may hold quotes
_COMMENT = re.compile(r"(^|\s)#(\s.*|$)", re.MULTILINE)
_SEPARATORS = re.compile(r"[,;|\t\r\n]|\s(?:and|&)\s")
_BULLET = re.compile(r"^[-*\u2022]\s+")
_NUMBER_FIRST = re.compile(r"""['"]?(?P<column>\d{1,4})['"]?(\s*[:=)]\s*|\.?\s+(-\s+)?)(?P<name>.+)""")
_NAME_FIRST = re.compile(r"(?P<name>.+?)(\s*[:=]\s*|\s+)(?P<column>\d{1,4})")
_LEFTOVER = re.compile(r"""['"`\[\]{}=:]""")


def class_names(classes: Sequence[str] | str) -> tuple[str, ...]:
    """Checked names, from a sequence or from text that `listed` can read."""
    given = (_read(classes) or [classes]) if isinstance(classes, str) else classes
    names = tuple(_decoded(name).strip() for name in given)
    if isinstance(classes, set | frozenset) or not 1 < len(set(map(canonical_name, names))) == len(names):
        raise InputError(
            f"the classes are {', '.join(names)}; list two or more different ones, in the order of the "
            "model's outputs, with commas between them"
        )
    return names


def listed(text: str) -> list[str] | None:
    """The names in a list, or in a mapping between columns and names, as people and programs write those.

    It is None for mere words, and for text that leaves the order in doubt or syntax in a name.
    """
    return _read(text) if _SEPARATORS.search(text) or _OPENING.search(text.strip()) or "[" in text else None


def _read(text: str) -> list[str] | None:
    text = _SCALAR.sub(r"\1", text.translate(_PLAIN_QUOTES)).strip()
    text = _KEY.sub("", _ASSIGNMENT.sub("", text))
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            names = parse(text) if text.startswith(("[", "{", "(")) else None
            if isinstance(names, dict):
                return _by_column(list(names.items())) or _by_column([(k, name) for name, k in names.items()])
            if isinstance(names, list | tuple) and len(names) > 1:
                return list(map(_decoded, names))
    bare = _OPENING.sub("", text).partition("dtype=")[0]
    if not re.search(r"[\w:=]", _QUOTED.sub("", bare).replace(" and ", "")):  # every name is quoted
        return [match[2] for match in _QUOTED.finditer(bare) if match[1]] or None
    if text.startswith("[") and "," not in text and " " in bare.strip().partition("\n")[0].strip():
        bare = " ".join(bare.split())  # an array printed with spaces, whose lines wrap
    names = _plain(bare.rstrip("]});") if text.startswith(("[", "{", "(")) else text)
    is_clean = all(not _LEFTOVER.search(name) and name.count("(") == name.count(")") for name in names or ())
    return names if is_clean else None


def _plain(text: str) -> list[str] | None:
    """Names between separators, or else between spaces. Either all or none have a column's number."""
    text = _COMMENT.sub("", text).strip().removesuffix(".")
    parts = [_BULLET.sub("", part.strip()) for part in _SEPARATORS.split(text) if part.strip()]
    if len(parts) == 1:
        parts = parts[0].split()
    numbers = [part.isdecimal() for part in parts]
    if any(numbers) and all(a != b for a, b in pairwise(numbers)) and len(parts) % 2 == 0:  # two columns
        parts = [f"{first}:{second}" for first, second in batched(parts, 2, strict=True)]
    for pattern in (_NUMBER_FIRST, _NAME_FIRST):
        pairs = [
            (match["column"], _unquoted(match["name"])) for match in map(pattern.fullmatch, parts) if match
        ]
        if parts and len(pairs) == len(parts):
            if names := _by_column(pairs):
                return names
            if pairs[0][0] in ("0", "1"):  # unlike 16 QAM and 64 QAM, they are columns, with a gap
                return None
    return list(map(_unquoted, parts))


def _unquoted(name: str) -> str:
    match = _QUOTED.fullmatch(name)
    return match[2] if match and match[1] else name


def _decoded(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _by_column(pairs: Sequence[tuple[Any, Any]]) -> list[str] | None:
    """The names in (column, name) pairs, if the columns count from 0, or from 1 as in MATLAB."""
    with suppress(ValueError, TypeError):
        named = {int(column): _decoded(name) for column, name in pairs}
        if sorted(named) in (list(range(first, first + len(pairs))) for first in (0, 1)):
            return [name for _, name in sorted(named.items())]
    return None
