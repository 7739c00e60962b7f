"""Deciding, as a stream goes by, which transmissions are ready to be reported, so that each is once."""

from collections.abc import Iterable
from dataclasses import replace

from rfgrn.radio.box import Box

_LEAST_NEW = 0.25  # of a box: less than this past a finished report is the same signal, measured again
_WIDTH_RATIO = 8  # two scans of one signal differ in bandwidth by less


class Seams:
    """The memory between overlapping scans of a stream. Boxes count samples from the stream's start.

    Attributes
    ----------
    open_from : int
        The first sample that may belong to something not yet reported.
    """

    def __init__(self) -> None:
        self.open_from = 0
        self._settled = 0  # whatever ends before this was dealt with by an earlier scan
        self._reported: list[tuple[Box, bool]] = []

    def ready(self, boxes: Iterable[Box], *, end: int, guard: int, period: int) -> list[tuple[Box, bool]]:
        """The unreported boxes of a scan that are due, each with whether it is still going on.

        Parameters
        ----------
        end : int
            Where the scan ended.
        guard : int
            Samples of silence after which a transmission has ended.
        period : int
            The length at which one that goes on is reported all the same.
        """
        due, self.open_from = [], max(end - guard, 0)
        for box in filter(None, map(self._unreported, boxes)):
            ongoing = box.stop > end - guard
            if not ongoing or box.stop - box.start >= period:
                due.append((box, ongoing))
            else:
                self.open_from = min(self.open_from, box.start)
        # A second guard's length, because the next scan may put the end of a waiting box a little earlier.
        self._settled = max(self._settled, end - 2 * guard)
        self._reported = [entry for entry in self._reported + due if entry[0].stop > self.open_from - period]
        return sorted(due, key=lambda entry: (entry[0].start, entry[0].offset))

    def _unreported(self, box: Box) -> Box | None:
        if box.stop <= self._settled:
            return None
        earlier = [(other.stop, ongoing) for other, ongoing in self._reported if _same_signal(box, other)]
        if not earlier:
            return box
        stop, ongoing = max(earlier)
        # A remainder must hold a few symbols' worth to be more than an edge that has moved.
        least = 64 / box.bandwidth if ongoing else _LEAST_NEW * (box.stop - box.start)
        return replace(box, start=stop) if box.stop - stop > least else None


def _same_signal(box: Box, other: Box) -> bool:
    narrow, wide = sorted([box.bandwidth, other.bandwidth])
    apart = abs((box.offset - other.offset + 0.5) % 1 - 0.5)
    shared = min(box.stop, other.stop) - max(box.start, other.start)
    shorter = min(box.stop - box.start, other.stop - other.start)
    coincide = abs(box.start - other.start) + abs(box.stop - other.stop) < shorter / 4
    return shared > 0 and apart < wide / 2 and (wide < _WIDTH_RATIO * narrow or coincide)
