"""The detector's one setting. It stands apart so that the command line can check it without NumPy."""

from rfgrn.errors import InputError

PER_SAMPLES = 1e8
FALSE_ALARMS = 1.0  # rows in `PER_SAMPLES` of noise, by default
_RANGE = (1e-6, 1e6)


def check_false_alarms(false_alarms: float) -> float:
    """The rate, if it can be used."""
    low, high = _RANGE
    if not low <= false_alarms <= high:
        raise InputError(f"{false_alarms:g} is no usable rate of false alarms; give from {low:g} to {high:g}")
    return false_alarms
