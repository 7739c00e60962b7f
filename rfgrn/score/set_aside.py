"""Notes on what the detector saw and gave no row, so that the user knows where to look."""

import math
from collections import Counter

from rfgrn.radio.box import Box
from rfgrn.radio.detection import Findings

# What one, and several, of each kind are called
_WORDING = {
    "spur": (
        "a weak steady line near {place} is set aside as a spur of the receiver",
        "{count:,} weak steady lines are set aside as spurs, the strongest near {place}",
    ),
    "image": (
        "a copy of a stronger signal near {place} is set aside as the receiver's image or distortion",
        "{count:,} copies of stronger signals are set aside as the receiver's images or distortion, "
        "the longest near {place}",
    ),
    "static": (
        "a rise of the whole band's noise at {time} is set aside as static or a change of gain",
        "{count:,} rises of the whole band's noise are set aside as static or changes of gain, "
        "the longest at {time}",
    ),
    "passband": ("a band of {width} around {place} looks like noise, and is set aside as the passband",) * 2,
    "unconfirmed": (
        "a possible signal near {place} at {time} is too uncertain to list; "
        "a higher --false-alarms may list it",
        "{count:,} possible signals are too uncertain to list, the strongest near {place} at {time}; "
        "a higher --false-alarms may list them",
    ),
    "beside": (
        "a signal near {place} reaches into the band but has its middle outside; "
        "--as-one names what is inside",
        "{count:,} signals reach into the band but have their middles outside, the strongest near {place}; "
        "--as-one names what is inside",
    ),
}
_HIDDEN_FLOOR = "signals hide the noise floor around {count:,} of the rows, whose SNR is only a lower bound"


class SetAside:
    """A count and an example of each kind, over the blocks of a recording or a stream."""

    def __init__(self, rate_hz: float | None) -> None:
        self._rate_hz, self._hidden = rate_hz, 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, Box] = {}

    def add(self, found: Findings) -> None:
        """Take in one block. Every block sees the same spurs, so those are not added up."""
        self._hidden += sum(box.snr_is_lower_bound for box in found.boxes)
        counts = Counter(kind for kind, _ in found.set_aside)
        counts["spur"] = max(counts["spur"] - self._counts["spur"], 0)
        self._counts += counts
        for kind, box in found.set_aside:
            self._examples[kind] = max(self._examples.get(kind, box), box, key=_prominence)

    def notes(self) -> dict[str, str]:
        """A sentence for each kind that was met."""
        notes = {
            kind: wordings[self._counts[kind] > 1].format(
                count=self._counts[kind], **self._facts(self._examples[kind])
            )
            for kind, wordings in _WORDING.items()
            if self._counts[kind]
        }
        return notes | ({"floor": _HIDDEN_FLOOR.format(count=self._hidden)} if self._hidden else {})

    def _facts(self, box: Box) -> dict[str, str]:
        if not (rate_hz := self._rate_hz):
            place, width = f"{box.offset:+.3f} cycles a sample", f"{box.bandwidth:.2f} cycles a sample"
            return {"place": place, "width": width, "time": f"sample {box.start:,}"}
        place, width = f"{box.offset * rate_hz / 1e3:+,.1f} kHz", f"{box.bandwidth * rate_hz / 1e3:,.1f} kHz"
        return {"place": place, "width": width, "time": f"{box.start / rate_hz:.4f} s"}


def _prominence(box: Box) -> float:
    """Its power where that was measured, and otherwise its duration."""
    return box.duration if math.isnan(box.snr_db) else box.bandwidth * 10 ** (box.snr_db / 10)
