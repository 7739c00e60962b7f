"""A generated capture and its truth."""

from dataclasses import dataclass, field, replace

import numpy as np

from rfgrn.radio.box import Box

ARTEFACTS = ("spur", "image", "static", "passband")


@dataclass(frozen=True, eq=False)
class Source:
    """A transmission, or something of the receiver's that looks like one.

    Attributes
    ----------
    box : Box
        Its band holds 99% of an analog signal's power, and the main lobe of any other's.
    label : str
        A class of the shipped model, a family, "unknown", or one of `ARTEFACTS`.
    pulses : ndarray of shape (n_pulses, 2) or None
        The spans in which it is on, as shares of its duration. None if it is on throughout.
    distortion : float
        The power that the receiver's distortion adds while it lasts, over that of the noise.
    """

    box: Box
    label: str
    pulses: np.ndarray | None = None
    distortion: float = 0.0

    @property
    def duty(self) -> float:
        """The share of its duration for which it is on."""
        return 1.0 if self.pulses is None else float(np.diff(self.pulses).sum())

    def within(self, start: int, stop: int) -> Source | None:
        """What is left of it between two samples."""
        spans = self.box.start + self.box.duration * (
            np.array([[0, 1]]) if self.pulses is None else self.pulses
        )
        spans = spans[(spans[:, 1] > start) & (spans[:, 0] < stop)].clip(start, stop)
        if not len(spans) or spans[-1, 1] - spans[0, 0] < 1:
            return None
        box = replace(self.box, start=round(spans[0, 0]), stop=round(spans[-1, 1]))
        pulses = None if self.pulses is None else (spans - spans[0, 0]) / (spans[-1, 1] - spans[0, 0])
        return replace(self, box=box, pulses=pulses)


@dataclass(eq=False)
class Scene:
    """Complex64 `samples` and what lies in them."""

    samples: np.ndarray
    sources: list[Source] = field(default_factory=list)

    @property
    def transmissions(self) -> list[Source]:
        """The sources that a detector should report, in order of start."""
        sent = [source for source in self.sources if source.label not in ARTEFACTS]
        return sorted(sent, key=lambda source: (source.box.start, source.box.offset))
