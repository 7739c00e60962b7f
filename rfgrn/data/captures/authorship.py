"""Telling what rfgrn wrote in SigMF metadata from what the user wrote or has since changed.

What we write carries a digest of itself. Once the digest no longer fits, the part is the user's.
"""

import hashlib
import json
import re

from rfgrn.data.captures.sigmf_meta import Fields, field

_GENERATOR = re.compile(r"rfgrn .* #([0-9a-f]{8}) \(model-labelled\)")


def digest(fields: Fields) -> str:
    """The same after another program has saved the fields in its own order, or 2e6 as 2000000.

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
