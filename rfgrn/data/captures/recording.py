"""What every capture format opens to."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rfgrn.radio.dsp import Samples


@dataclass(frozen=True)
class Annotation:
    """A label that a file gives to part of a `Segment`: in its samples, and in cycles a sample.

    If `is_outside`, its edges lie beyond the band that was captured.
    """

    start: int
    stop: int
    label: str
    band: tuple[float, float] | None = None
    is_outside: bool = False


@dataclass(frozen=True, eq=False)
class Segment:
    """An unbroken run of one channel's samples at one tuning.

    Attributes
    ----------
    samples : Samples
        Integer formats are scaled so that full scale is 1.
    first_sample : int
        Where it starts in its recording.
    unlabelled : tuple of Annotation
        Boxes that were drawn and given no label.
    time : datetime or None
        That of its first sample, in UTC.
    """

    samples: Samples
    first_sample: int = 0
    channel: int = 0
    centre_hz: float | None = None
    annotations: tuple[Annotation, ...] = ()
    unlabelled: tuple[Annotation, ...] = ()
    time: datetime | None = None


@dataclass(frozen=True, eq=False)
class Recording:
    """One capture file, or one member of an archive.

    Attributes
    ----------
    name : str
        The path as it was given, and the member's name if it is one of several.
    description : str
        The format, such as "SigMF, ci16_le".
    dropped_samples : int
        How many the file says were lost.
    notes : tuple of str
        What a reader of results should know, such as where the format or the rate was taken from.
    declares_iq : bool
        Whether the file's type, header or name says that its samples are complex. If not, it may be audio.
    is_sound : bool
        It is a sound file, whose two channels may be I and Q or left and right.
    is_analytic : bool
        Its samples are the analytic signal of real ones, so only the upper half of its band is used.
    doublings : int
        Its samples are the file's, times 2 to this power.
    advice : str
        For real samples, the end of their refusal: how to read them if they are I and Q after all.
    """

    name: str
    segments: tuple[Segment, ...]
    sample_rate_hz: float | None = None
    description: str = ""
    path: Path | None = None
    dropped_samples: int = 0
    notes: tuple[str, ...] = ()
    declares_iq: bool = True
    is_sound: bool = False
    is_analytic: bool = False
    doublings: int = 0
    advice: str = ""
