"""Where a transmission lies in time and frequency."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Box:
    """One transmission.

    Attributes
    ----------
    start, stop : int
        Its first sample, and the one after its last.
    offset : float
        The middle of its band, in cycles a sample, from -0.5 to 0.5.
    bandwidth : float
        In cycles a sample.
    snr_db : float
        Its power while it is on, over the noise power in its band. NaN if it was not measured.
    """

    start: int
    stop: int
    offset: float
    bandwidth: float
    snr_db: float = float("nan")
