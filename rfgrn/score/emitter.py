"""An emitter as a result holds it. `emitters.py` makes them."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Emitter:
    """The signals that seem to come from one transmitter.

    Numbers are medians over its signals. Those in seconds and hertz are None if the sample rate is unknown.

    Attributes
    ----------
    count : int
        Its signals.
    label, family, confidence
        As for a signal, from all of them together.
    start_s, duration_s : float or None
        From the start of its first signal to the end of its last.
    burst_s : float or None
        The length of one signal.
    duty_cycle : float
        The share of the scored time that it is on.
    period_s : float or None
        From one start to the next. None if it keeps no regular time.
    offsets_hz : tuple of float
        The middle of each of its channels, from the lowest up. An emitter with several hops among them.
        Empty if the sample rate is unknown.
    frequencies_hz : tuple of float
        The same as radio frequencies. Empty if they are unknown.
    start_sample, n_samples, burst, period, offsets, bandwidth, symbol_rate
        The same figures in samples, cycles a sample and symbols a sample.
    channel : int
        The recording's channel that it is in.
    systems : tuple of str
        At most three that are suggested for its signals. Nothing was decoded.
    parameters : dict
        Those that most of its signals that have them agree on.
    """

    count: int
    label: str
    family: str
    confidence: float
    start_s: float | None
    duration_s: float | None
    burst_s: float | None
    duty_cycle: float
    period_s: float | None
    offsets_hz: tuple[float, ...]
    frequencies_hz: tuple[float, ...]
    bandwidth_hz: float | None
    symbol_rate_hz: float | None
    snr_db: float | None
    power_dbfs: float | None
    start_sample: int
    n_samples: int
    burst: float
    period: float | None
    offsets: tuple[float, ...]
    bandwidth: float
    symbol_rate: float | None
    channel: int
    systems: tuple[str, ...] = ()
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Emitter:
        """The emitter whose `dataclasses.asdict` has been through JSON."""
        lists: dict[str, Any] = {
            key: tuple(value) for key, value in fields.items() if isinstance(value, list)
        }
        return cls(**fields | lists)
