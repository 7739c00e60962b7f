"""The error that users can act on."""

from numbers import Integral


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message is one line: cause, then remedy."""


def check_count(least: int, **counts: int) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < least:
            raise InputError(f"{name} is {count!r}; give a whole number of {least} or more")
