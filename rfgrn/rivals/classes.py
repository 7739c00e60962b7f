"""A rival's classes, as people write them on a command line or in a file's metadata."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress

from rfgrn.errors import InputError
from rfgrn.radio.names import canonical_name


def class_names(classes: Sequence[str] | str) -> tuple[str, ...]:
    """Checked names, from a sequence or from text that `listed` can read."""
    given = (listed(classes) or [classes]) if isinstance(classes, str) else classes
    names = tuple((name.decode() if isinstance(name, bytes) else str(name)).strip() for name in given)
    if isinstance(classes, set | frozenset) or not 1 < len(set(map(canonical_name, names))) == len(names):
        raise InputError(
            f"the classes are {', '.join(names)}; list two or more different ones, in the order of the "
            "model's outputs, with commas between them"
        )
    return names


def listed(text: str) -> list[str] | None:
    """Names between commas, or a list or a mapping from columns as JSON or Python prints it."""
    text = text.strip()
    if not text.startswith(("[", "{", "(")):
        return [name.strip() for name in text.split(",")] if "," in text else None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, LookupError, TypeError, SyntaxError, RecursionError, MemoryError):
            names = parse(text)
            if isinstance(names, dict):
                by_column = {int(column): name for column, name in names.items()}
                names = [by_column[column] for column in range(len(names))]
            if isinstance(names, list | tuple):
                return [name.decode() if isinstance(name, bytes) else str(name) for name in names]
    return None
