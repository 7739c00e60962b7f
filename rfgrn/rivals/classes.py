"""An external model's classes, as people write them on a command line or in a file's metadata."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched, dropwhile, groupby, pairwise, takewhile
from typing import Any, NamedTuple

from rfgrn.errors import InputError
from rfgrn.radio.names import canonical_name

_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\uff0c", "''\"\",", "\ufeff")
_NUMPY_SCALAR = re.compile(r"np\.(?:str_|bytes_|u?int\d+)\(([^()]*)\)")  # as NumPy 2 prints one
_TOKEN = re.compile(
    r"""
      (?P<comment> (?<!\S) \#(?!\S).* | ^%.* | (?<=['"`\]}]) [.\ ]* [#%].* | (?<=['"`][,;]) [.\ ]* [#%].* )
    | (?P<string> b?(?P<quote>['"`]) .*? (?P=quote) )
    | (?P<separator> [,;|\t\r\n] | (?<=\s) (and|&) (?=\s) )
    | (?P<space> [^\S\t\r\n]+ )
    | (?P<mark> [][{}():=] )
    | (?P<word> [^][{}():=,;|\s]+ )
    """,
    re.VERBOSE | re.MULTILINE,
)
_OPENING = ("[", "{", "(")
_BULLETS = ("-", "*", "\u2022")
_SYNTAX = set("'\"`[]{}=:")  # a name that holds any of it was misread


class _Token(NamedTuple):
    kind: str  # a group of `_TOKEN`
    text: str

    @property
    def value(self) -> str:
        """The text, without a string's quotes."""
        return self.text.removeprefix("b")[1:-1] if self.kind == "string" else self.text


type _Tokens = list[_Token]


def class_names(classes: Sequence[str] | str) -> tuple[str, ...]:
    """Checked names, from a sequence or from text that `listed` can read."""
    given = (_parse(_tokenise(classes)) or [classes]) if isinstance(classes, str) else classes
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
    tokens = _tokenise(text)
    is_list = any(token.kind == "separator" or token.text == "[" for token in tokens)
    return _parse(tokens) if is_list or _unwrapped(tokens)[:1] != tokens[:1] else None


def _tokenise(text: str) -> _Tokens:
    """Every token but the comments."""
    text = _NUMPY_SCALAR.sub(r"\1", text.translate(_PLAIN_QUOTES)).strip()
    return [_Token(str(m.lastgroup), m[0]) for m in _TOKEN.finditer(text) if m.lastgroup != "comment"]


def _parse(tokens: _Tokens) -> list[str] | None:
    """The names in a JSON or Python literal, or else in a list of strings, or else in plain text."""
    tokens = _after_key(_after_assignment(tokens))
    text = _text(tokens).strip()
    for parse in (json.loads, ast.literal_eval) if text.startswith(_OPENING) else ():
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            names = parse(text)
            if isinstance(names, dict):
                return _by_column(list(names.items())) or _by_column([(k, name) for name, k in names.items()])
            if isinstance(names, list | tuple) and len(names) > 1:
                return list(map(_decoded, names))
    inside = _unwrapped(tokens)
    if not re.search(r"[\w:=]", _text(token for token in inside if token.kind in ("word", "mark"))):
        return [token.value for token in inside if token.kind == "string"] or None
    bare = _text(inside).strip()
    if text.startswith("[") and "," not in text and " " in bare.partition("\n")[0].strip():
        bare = " ".join(bare.split())  # NumPy prints an array with spaces, and wraps its lines
    return _plain(bare if text.startswith(_OPENING) else text)


def _after_assignment(tokens: _Tokens) -> _Tokens:
    """What follows `classes =` or `classes: list[str] =`. `QPSK = 0` gives a column, and stays."""
    name, rest = _partition(tokens, "=")
    value = _text(takewhile(lambda token: token.text not in ",;\n", rest)).strip()
    is_variable = "\n" not in name and _is_identifier(name.partition(":")[0])
    return rest if rest and is_variable and not value.isdecimal() else tokens


def _after_key(tokens: _Tokens) -> _Tokens:
    """What follows `classes:`, as in YAML: a block, a literal, or one line of names."""
    name, rest = _partition(tokens, ":")
    text = _text(rest)
    is_line = text[:1].isspace() and {":", "\n"}.isdisjoint(text) and any(map(str.isalpha, text))
    is_block = text.lstrip(" \t").startswith(("[", "{", "\r", "\n", "'", '"'))
    return rest if _is_identifier(name) and (is_line or is_block) else tokens


def _partition(tokens: _Tokens, sign: str) -> tuple[str, _Tokens]:
    """The text before the first `sign`, and the tokens after it."""
    before = list(takewhile(lambda token: token.text != sign, tokens))
    return _text(before), tokens[len(before) + 1 :]


def _is_identifier(text: str) -> bool:
    return text.strip().replace(".", "_").replace(" ", "_").isidentifier()


def _unwrapped(tokens: _Tokens) -> _Tokens:
    """Without the brackets and calls around a list, such as `array([...], dtype=str)`."""
    start = 0
    for token, following in pairwise(tokens):
        if token.text.strip() not in ("", *_OPENING) and (token.kind, following.text) != ("word", "("):
            break
        start += 1
    inside = takewhile(lambda token: token.text != "dtype", tokens[start:])
    return list(dropwhile(lambda token: token.text in "]});", reversed(list(inside))))[::-1]


def _plain(text: str) -> list[str] | None:
    """Names between separators, or else between spaces. Either all or none have a column's number."""
    entries = _split(_tokenise(text.removesuffix(".")), "separator")
    entries = [each[2:] if each[0].text in _BULLETS and len(each) > 2 else each for each in entries]
    if len(entries) == 1:
        entries = _split(entries[0], "space")
    numbers = [_text(entry).isdecimal() for entry in entries]
    if any(numbers) and all(a != b for a, b in pairwise(numbers)) and len(entries) % 2 == 0:  # two columns
        entries = [
            [*first, _Token("mark", ":"), *second] for first, second in batched(entries, 2, strict=True)
        ]
    names = list(map(_name, entries))
    for pairs in ([_numbered(entry, step) for entry in entries] for step in (1, -1)):
        if pairs and len(numbered := list(filter(None, pairs))) == len(pairs):
            ordered = _by_column(numbered)
            if ordered or numbered[0][0] in ("0", "1"):  # unlike 16 QAM and 64 QAM, those are columns
                names = ordered or []
                break
    is_clean = all(_SYNTAX.isdisjoint(name) and name.count("(") == name.count(")") for name in names)
    return names if names and is_clean else None


def _split(tokens: _Tokens, kind: str) -> list[_Tokens]:
    """The runs between tokens of this kind that hold anything, without spaces at their ends."""
    runs = (list(run) for is_gap, run in groupby(tokens, lambda token: token.kind == kind) if not is_gap)
    trimmed = (run[run[0].kind == "space" : len(run) - (run[-1].kind == "space")] for run in runs)
    return list(filter(None, trimmed))


def _numbered(entry: _Tokens, step: int) -> tuple[str, str] | None:
    """The column and the name in `0: QPSK` or `1. QPSK`, or with a `step` of -1 in `QPSK = 0`."""
    number, *rest = entry[::step]
    links = ("", ":", "=", ")", "-") if step > 0 else ("", ":", "=")
    name = list(dropwhile(lambda token: token.text.strip() in links, rest))
    column = number.text.strip("'\"").removesuffix(".")
    return (column, _name(name[::step])) if column.isdecimal() and 0 < len(name) < len(rest) else None


def _name(tokens: _Tokens) -> str:
    return tokens[0].value if len(tokens) == 1 else _text(tokens)


def _text(tokens: Iterable[_Token]) -> str:
    return "".join(token.text for token in tokens)


def _decoded(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _by_column(pairs: Sequence[tuple[Any, Any]]) -> list[str] | None:
    """The names in (column, name) pairs, if the columns count from 0, or from 1 as in MATLAB."""
    with suppress(ValueError, TypeError):
        named = {int(column): _decoded(name) for column, name in pairs}
        if sorted(named) in (list(range(first, first + len(pairs))) for first in (0, 1)):
            return [name for _, name in sorted(named.items())]
    return None
