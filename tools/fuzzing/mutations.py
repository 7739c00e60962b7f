"""Seeded damage: to bytes, and to the values of a JSON text."""

import json

_EXTREMES = (b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x01\0\0\0", b"-", b"9999")
_ODD_VALUES = (None, True, -1, 0, 0.5, 1e300, 10**30, float("nan"), "", "x\n", ".", [], [[]], {}, {"a": 1})


def mutated(original, rng):
    """A few patches, most of them near the start where headers are, and perhaps a cut."""
    data = bytearray(original or b"\0")
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(min(len(data), rng.choice([100, 400, 10**6])))
        patch = _EXTREMES[rng.integers(len(_EXTREMES))] if rng.random() < 0.5 else rng.bytes(1)
        data[at : at + len(patch)] = patch
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)


def with_odd_values(text):
    """The JSON text with each of its values in turn replaced by each odd one."""
    return [json.dumps(document).encode() for document in _variants(json.loads(text))]


def _variants(value):
    yield from _ODD_VALUES
    if isinstance(value, dict):
        yield from (value | {key: odd} for key, item in value.items() for odd in _variants(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], odd, *value[at + 1 :]] for odd in _variants(item))
