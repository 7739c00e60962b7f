"""What every kind of source yields."""

from collections.abc import Generator
from typing import NamedTuple

POLL_S = 0.1  # how long a socket waits before it yields an empty block, so that it can be told to stop
READ_BYTES = 1 << 20


class Tags(NamedTuple):
    """What a sender last said of its tuning."""

    rate_hz: float | None = None
    centre_hz: float | None = None


class Block(NamedTuple):
    """The bytes of one read, which may end in the middle of a sample.

    Attributes
    ----------
    live : bool
        The sender is known to lose samples if it is made to wait.
    lost : int
        Samples that the sender skipped just before these.
    """

    data: bytes
    live: bool = False
    lost: int = 0
    tags: Tags = Tags()


Blocks = Generator[Block]
