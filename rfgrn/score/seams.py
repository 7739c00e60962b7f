"""Deciding, as a stream goes by, which transmissions are ready to be reported, so that each is once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from rfgrn.radio.box import Box
from rfgrn.radio.detection.bands import wrap

_WIDTH_RATIO = 8  # two scans of one signal differ in bandwidth by less
_EDGE_CYCLES = 64  # of its bandwidth: how far the end of a box can move from one scan to the next


class Due(NamedTuple):
    """A box to report, and whether it was cut at the period while it seemed to go on."""

    box: Box
    ongoing: bool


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
        self._reported: list[tuple[Box, int]] = []  # with the sample up to which its band is accounted for

    def ready(self, boxes: Iterable[Box], scanned: range, *, guard: int, period: int) -> list[Due]:
        """The unreported boxes of a scan that are due, in order of start.

        Parameters
        ----------
        guard : int
            Samples of silence after which a transmission has ended.
        period : int
            The length at which one that goes on is reported all the same.
        """
        horizon = scanned.stop - guard
        due, self.open_from = [], max(horizon, 0)
        for whole in boxes:
            box, ongoing = self._unreported(whole), whole.stop > horizon
            length = box.stop - box.start
            if ongoing and length < period:
                self.open_from = min(self.open_from, box.start)
            elif box.stop > self._settled and (box.start == whole.start or length > _leeway(whole)):
                due.append(Due(box, ongoing))
        # A second guard's length, because the next scan may put the end of a waiting box a little earlier.
        self._settled = max(self._settled, horizon - guard)
        self._reported = [entry for entry in self._reported if entry[0].stop > scanned.start]
        self._reported += [(box, box.stop if ongoing else scanned.stop) for box, ongoing in due]
        return sorted(due, key=lambda entry: (entry.box.start, entry.box.offset))

    def _unreported(self, box: Box) -> Box:
        """What is left of a box after earlier reports of its signal. It may end before it starts."""
        covered = [until for other, until in self._reported if _same_signal(box, other)]
        return replace(box, start=max([box.start, *covered]))


def _leeway(box: Box) -> float:
    return min(_EDGE_CYCLES / box.bandwidth, (box.stop - box.start) / 8)


def _same_signal(box: Box, other: Box) -> bool:
    if min(box.stop, other.stop) <= max(box.start, other.start):
        return False
    narrow, wide = sorted([box.bandwidth, other.bandwidth])
    apart = abs(wrap(box.offset - other.offset))
    shorter = min(box.stop - box.start, other.stop - other.start)
    coincide = abs(box.start - other.start) + abs(box.stop - other.stop) < shorter / 4
    lines = wide * shorter < _EDGE_CYCLES  # a bare carrier is as wide as its scan is short
    return apart < wide / 2 and (wide < _WIDTH_RATIO * narrow or coincide or lines)
