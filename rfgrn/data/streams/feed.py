"""Reading a source in the background, so that nothing is lost while its samples are worked on."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

POLL_S = 0.1  # how long a socket waits before it yields an empty block, so that it can be told to stop
READ_BYTES = 1 << 20
BACKLOG_BYTES = 1 << 27
STEP_S = 0.4  # between pieces, unless a full one is ready sooner
QUIET_S = 1.5  # without samples, after which the source counts as paused
_BLOCK_OVERHEAD_BYTES = 128  # what Python adds to each, or a flood of tiny blocks would escape the bound
_PACE_TOLERANCE = 0.05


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


class Piece(NamedTuple):
    """An unbroken run of whole samples at one tuning.

    Attributes
    ----------
    first : int
        Its first sample, counted from the stream's start with the dropped ones.
    blocks : list of bytes
        As they arrived, so that the reader can join them to what it has in one copy.
    closes : bool
        Nothing follows it soon: samples were dropped after it, or the source has retuned, paused or ended.
    """

    first: int
    blocks: list[bytes]
    closes: bool
    tags: Tags = Tags()


class Feed:
    """A thread that reads `blocks` into a bounded backlog.

    When the backlog is full, a source that can wait is made to. One that cannot would lose samples
    unseen, so the older half of the backlog is dropped instead, and counted.

    Attributes
    ----------
    position, skipped, overflowed : int
        Samples that the source has produced, those that it lost, and those dropped from the backlog.
    held_up : bool
        The source was made to wait.
    error : Exception or None
        What ended the reading, if it failed.
    """

    def __init__(
        self, blocks: Blocks, sample_bytes: int, *, rate_hz: float | None, duration_s: float | None
    ) -> None:
        self.position = self.skipped = self.overflowed = 0
        self.held_up = False
        self.error: Exception | None = None
        self._sample_bytes, self._rate_hz, self._duration_s = sample_bytes, rate_hz, duration_s
        self._limit = max(round(duration_s * rate_hz), 1) if duration_s and rate_hz else None
        self._backlog: deque[tuple[int, Tags, bytes]] = deque()  # each with its first sample
        self._size = 0
        self._changed = threading.Condition()
        self._stopped = False
        self._opened = self._first_arrival = self._last_arrival = time.monotonic()
        threading.Thread(target=self._read, args=[blocks], daemon=True).start()

    @property
    def pace(self) -> float:
        """Samples a second, as they have arrived."""
        return self.position / max(time.monotonic() - self._first_arrival, STEP_S)

    def stop(self) -> None:
        """Read no more. What has arrived is still handed out. A signal handler may call this."""
        self._stopped = True

    def pieces(self, most: int) -> Iterator[Piece]:
        """The stream in pieces of about `most` samples at most. One that `closes` may be empty."""
        end, tags, closed, due = 0, Tags(), True, time.monotonic() + STEP_S
        while True:
            with self._changed:
                now = time.monotonic()
                if self._out_of_time():
                    self.stop()
                paused = self._stopped or now - self._last_arrival > QUIET_S
                full = self._size >= min(most * self._sample_bytes, BACKLOG_BYTES // 2)
                if not closed and self._breaks_at(end, tags, paused):
                    piece = Piece(end, [], True, tags)
                elif self._backlog and (now >= due or paused or full):
                    piece, due = self._take(most, paused), now + STEP_S
                elif self._stopped and closed and not self._backlog:
                    return
                else:
                    self._changed.wait(POLL_S / 2)
                    continue
            end = piece.first + sum(map(len, piece.blocks)) // self._sample_bytes
            tags, closed = piece.tags, piece.closes
            yield piece

    @property
    def drained(self) -> bool:
        """Whether every sample that there will be has been handed out."""
        with self._changed:
            return self._stopped and not self._backlog

    def _take(self, most: int, paused: bool) -> Piece:
        first, tags, _ = self._backlog[0]
        stop, parts = first, []
        while self._backlog and self._backlog[0][:2] == (stop, tags) and stop - first < most:
            parts.append(self._pop())
            stop += len(parts[-1]) // self._sample_bytes
        self._changed.notify_all()
        return Piece(first, parts, self._breaks_at(stop, tags, paused), tags)

    def _breaks_at(self, sample: int, tags: Tags, paused: bool) -> bool:
        return self._backlog[0][:2] != (sample, tags) if self._backlog else paused

    def _pop(self) -> bytes:
        *_, data = self._backlog.popleft()
        self._size -= len(data) + _BLOCK_OVERHEAD_BYTES
        return data

    def _out_of_time(self) -> bool:
        """With a known rate the duration is counted in samples, and the clock only ends a silence."""
        now = time.monotonic()
        silent = now - self._last_arrival > QUIET_S and not self._backlog
        late = self._duration_s is not None and now - self._opened >= self._duration_s
        return late and (self._limit is None or silent)

    def _read(self, blocks: Blocks) -> None:
        rest, lost = b"", 0  # the start of a sample, and what was skipped before it
        try:
            with closing(blocks):
                for block in blocks:
                    data = rest + block.data
                    whole = len(data) - len(data) % self._sample_bytes
                    rest, lost = data[whole:], lost + block.lost
                    if whole:
                        self._put(block._replace(data=data[:whole], lost=lost))
                        lost = 0
                    if self._stopped or self._out_of_time():
                        break
        except Exception as error:  # raised again by whoever reads the pieces
            self.error = error
        finally:
            self.stop()

    def _put(self, block: Block) -> None:
        with self._changed:
            if self._size >= BACKLOG_BYTES:
                self._make_room(block.live)
            if self._stopped:
                return
            self._last_arrival = time.monotonic()
            if not self.position:
                self._first_arrival = self._last_arrival
            first = self.position + block.lost
            stop = first + len(block.data) // self._sample_bytes
            if self._limit and stop >= self._limit:
                first, stop, self._stopped = min(first, self._limit), self._limit, True
            self.skipped += first - self.position
            self.position = stop
            if stop > first:
                self._backlog.append((first, block.tags, block.data[: (stop - first) * self._sample_bytes]))
                self._size += len(self._backlog[-1][-1]) + _BLOCK_OVERHEAD_BYTES
            self._changed.notify_all()

    def _make_room(self, live: bool) -> None:
        # A pipe does not say what is behind it, but only a receiver delivers at exactly the sample rate.
        in_real_time = self._rate_hz and abs(self.pace / self._rate_hz - 1) < _PACE_TOLERANCE
        if live or (in_real_time and not self.held_up):
            while self._size > BACKLOG_BYTES // 2:
                self.overflowed += len(self._pop()) // self._sample_bytes
            return
        self.held_up = True
        while self._size >= BACKLOG_BYTES and not self._stopped:
            self._changed.wait(POLL_S)
