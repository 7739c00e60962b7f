"""Which existing files a command may replace.

Inputs reach further than their paths: a folder stands for the files in it, and a capture has side files. So
a file is replaced only if it shows that it is of the output's kind.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rfgrn.errors import InputError

_HEAD_BYTES = 1024


class Kind(NamedTuple):
    """A kind of output, and a pattern for the start of the files that rfgrn writes of it."""

    noun: str
    suffixes: tuple[str, ...]
    head: bytes

    def wrote(self, path: Path) -> bool:
        """Whether `path` is an earlier output of this kind."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(re.match(self.head, file.read(_HEAD_BYTES), re.DOTALL))


MODEL = Kind("model", (".safetensors",), rb'.{8}\{"__metadata__":\{"rfgrn"')
DATA_SET = Kind(".npz data set", (".npz",), rb"PK\x03\x04.{26}x\.npy")
ONNX = Kind("ONNX file", (".onnx",), rb"\x08.\x12\x05rfgrn")
SIGNALS = Kind("table of signals", (".csv",), rb"file,sample_rate_hz,start_s,")
PAGE = Kind("page", (".html", ".htm"), rb"\s*<!doctype html>.*content=\"default-src 'none'; img-src data:;")

_IN_A_REPORT = ("*.csv", "*.safetensors", "figures/*")


def check_file(out: Path, kind: Kind, inputs: Sequence[Path], option: str) -> None:
    """Refuse to replace anything but an earlier output or, away from the inputs, a file named like one."""
    if not out.exists():
        return
    if _is_among(out, inputs):
        raise InputError(f"{out}: is also an input; give {option} another name")
    if out.is_file() and (not out.stat().st_size or kind.wrote(out)):
        return
    if _is_inside(out, inputs):
        raise InputError(
            f"{out}: is in an input folder, and is no {kind.noun} that rfgrn wrote; "
            f"give {option} another name"
        )
    if not out.is_file() or out.resolve().suffix.lower() not in kind.suffixes:
        raise InputError(
            f"{out}: exists and is no {kind.noun}; give {option} a new name, "
            f"or one ending in {kind.suffixes[0]}"
        )


def check_report(page: Path, inputs: Sequence[Path], option: str) -> None:
    """The same for the tables, figures and models that are written beside a report's page."""
    is_earlier = PAGE.wrote(page)
    for path in (path for pattern in _IN_A_REPORT for path in page.parent.glob(pattern) if path.is_file()):
        is_theirs = not is_earlier and not MODEL.wrote(path)
        if _is_among(path, inputs) or (is_theirs and _is_inside(path, inputs)):
            raise InputError(
                f"{path}: belongs to the input, and the report could replace it; give {option} another folder"
            )


def _is_among(path: Path, inputs: Sequence[Path]) -> bool:
    present = filter(os.path.exists, inputs)  # unlike Path.exists, False for too long a name
    return path.exists() and any(map(path.samefile, present))


def _is_inside(path: Path, inputs: Sequence[Path]) -> bool:
    """By its name, or by where a link leads."""
    folders = {*Path(os.path.normpath(path.absolute())).parents, *path.resolve().parents}
    return any(_is_among(folder, inputs) for folder in folders)
