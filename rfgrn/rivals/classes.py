"""A rival's classes, as people write them on a command line or in a file's metadata."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress

from rfgrn.errors import InputError
from rfgrn.radio.names import canonical_name

_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\ufeff")
_ASSIGNMENT = re.compile(r"^[A-Za-z_][\w.]*\s*(=|:(?=\s*[\[\n]))\s*")  # classes = ..., or YAML's key
_SCALAR = re.compile(r"np\.(?:str_|bytes_|u?int\d+)\(([^()]*)\)")  # as NumPy 2 prints one
_OPENING = re.compile(r"^([\w.]*\(|[\[{\s])+")  # array([, categorical({
_QUOTED = re.compile(r"""b?(['"])(.*?)\1|[#%].*""")  # or a comment, which may hold quotes
_SEPARATORS = re.compile(r"[,;|\t\r\n]")
_BULLET = re.compile(r"^([-*\u2022]|\d+[.:)])\s+")


def class_names(classes: Sequence[str] | str) -> tuple[str, ...]:
    """Checked names, from a sequence or from text that `listed` can read."""
    given = (listed(classes) or _words(classes)) if isinstance(classes, str) else classes
    names = tuple((name.decode() if isinstance(name, bytes) else str(name)).strip() for name in given)
    if isinstance(classes, set | frozenset) or not 1 < len(set(map(canonical_name, names))) == len(names):
        raise InputError(
            f"the classes are {', '.join(names)}; list two or more different ones, in the order of the "
            "model's outputs, with commas between them"
        )
    return names


def _words(text: str) -> list[str]:
    """Names between spaces, unless the text is a mapping that `listed` has refused."""
    return [text] if "{" in text else _ASSIGNMENT.sub("", text.strip()).split()


def listed(text: str) -> list[str] | None:
    """The names in a list, or in a mapping between columns and names, as people and programs write those."""
    text = _ASSIGNMENT.sub("", _SCALAR.sub(r"\1", text.translate(_PLAIN_QUOTES)).strip())
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            names = parse(text) if text.startswith(("[", "{", "(")) else None
            if isinstance(names, dict):
                return _by_column(names)
            if isinstance(names, list | tuple) and len(names) > 1:
                return [name.decode() if isinstance(name, bytes) else str(name) for name in names]
    bare = _OPENING.sub("", text)
    if _QUOTED.match(bare):
        quoted = [match[2] for match in _QUOTED.finditer(bare.partition("dtype=")[0]) if match[1]]
        return None if text.startswith("{") and ":" in text else quoted
    if bracketed := text.startswith(("[", "{", "(")):
        text = bare.rstrip("]});")
    parts = _SEPARATORS.split(text)
    if len(parts) == 1 and not bracketed:
        return None
    return [
        _BULLET.sub("", part.strip()) for part in (parts if len(parts) > 1 else text.split()) if part.strip()
    ]


def _by_column(mapping: dict) -> list[str] | None:
    """Either the keys or the values must be the numbers from 0 up, or from 1 as in MATLAB."""
    for columns, names in ((mapping.keys(), mapping.values()), (mapping.values(), mapping.keys())):
        with suppress(ValueError, TypeError):
            named = dict(zip(map(int, columns), names, strict=True))
            if sorted(named) in (list(range(first, first + len(mapping))) for first in (0, 1)):
                return [
                    name.decode() if isinstance(name, bytes) else str(name)
                    for _, name in sorted(named.items())
                ]
    return None
