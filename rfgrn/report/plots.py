"""A capture's plots, as the geometry that ``plots.html`` draws in SVG.

A page can hold a thousand of them, which as Matplotlib figures would take minutes.
"""

import io
from base64 import b64encode
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

from rfgrn.score.results import Result, Signal
from rfgrn.score.views import CloseUp

_WIDE, _SMALL, _SQUARE = (840, 320), (370, 150), (150, 150)  # pixels inside the axes
_LEAST_BOX = 6  # pixels, so that the shortest burst can be seen and clicked
_RANGE_DB = (20, 60)  # the least and the most that colours or a spectrum span


class Axis(NamedTuple):
    """A range of values, in the unit that the title names, across so many pixels."""

    title: str
    low: float
    high: float
    pixels: int

    def place(self, values: np.ndarray | float) -> np.ndarray:
        """Pixels from the low end."""
        return np.clip((np.asarray(values) - self.low) / (self.high - self.low), 0, 1) * self.pixels

    @property
    def ticks(self) -> list[tuple[int, str]]:
        """The place and the text of each."""
        locator = MaxNLocator(max(self.pixels // 70, 4), steps=[1, 2, 5, 10])
        values = [
            value for value in locator.tick_values(self.low, self.high) if self.low <= value <= self.high
        ]
        return [(int(self.place(value).round()), f"{round(value, 9) + 0:.10g}") for value in values]


class Frame(NamedTuple):
    """A signal's box on a waterfall, in pixels from the top left."""

    place: int
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class Plot:
    """Axes, and what is in them: SVG paths, a JPEG in base 64, boxes, and a shaded range of x."""

    title: str
    x: Axis
    y: Axis
    line: str = ""
    dots: str = ""
    image: str = ""
    frames: list[Frame] = field(default_factory=list)
    shaded: tuple[float, float] | None = None


def waterfall_plot(power_db: np.ndarray, result: Result, signals: dict[int, Signal]) -> Plot:
    """A waterfall with a box for each of `signals`, which are keyed by their places in the result."""
    time_unit, per_sample = _time_unit(result.n_samples, result.sample_rate_hz)
    frequency_unit, per_cycle = _frequency_unit(1, result.sample_rate_hz)
    x = Axis(f"Time ({time_unit})", 0, result.n_samples * per_sample, _WIDE[0])
    y = Axis(f"Offset ({frequency_unit})", -per_cycle / 2, per_cycle / 2, _WIDE[1])
    frames = []
    for place, signal in signals.items():
        left, width = _padded(x, signal.box.start * per_sample, signal.box.stop * per_sample)
        low, high = signal.offset - signal.bandwidth / 2, signal.offset + signal.bandwidth / 2
        bottom, height = _padded(y, low * per_cycle, high * per_cycle)
        frames.append(Frame(place, left, y.pixels - bottom - height, width, height))
    floor = float(np.median(power_db)) - 3
    top = floor + float(np.clip(-floor, *_RANGE_DB))
    jpeg = io.BytesIO()
    settings = {"quality": 75, "subsampling": 0}
    imsave(jpeg, power_db, vmin=floor, vmax=top, origin="lower", format="jpeg", pil_kwargs=settings)
    return Plot("Waterfall", x, y, image=b64encode(jpeg.getvalue()).decode(), frames=frames)


def close_up_plots(close_up: CloseUp, signal: Signal, rate_hz: float | None) -> list[Plot]:
    """A signal's spectrum and its trace."""
    unit, per_cycle = _frequency_unit(signal.bandwidth, rate_hz)
    frequency = (signal.offset + close_up.frequency) * per_cycle
    x = Axis(f"Offset ({unit})", frequency[0], frequency[-1], _SMALL[0])
    y = Axis("dB", -float(np.clip(3 - close_up.spectrum_db.min(), *_RANGE_DB)), 2, _SMALL[1])
    low, high = x.place((signal.offset + np.array([-0.5, 0.5]) * signal.bandwidth) * per_cycle).round(1)
    spectrum = Plot("Spectrum", x, y, line=_line(x, y, frequency, close_up.spectrum_db), shaded=(low, high))
    if close_up.kind == "constellation":
        x, y = Axis("I", -2, 2, _SQUARE[0]), Axis("Q", -2, 2, _SQUARE[1])
        dots = "".join(f"M{point}h0" for point in _points(x, y, close_up.trace.real, close_up.trace.imag))
        return [spectrum, Plot("Constellation", x, y, dots=dots)]
    time_unit, per_sample = _time_unit(close_up.span, rate_hz)
    x = Axis(f"Time ({time_unit})", 0, close_up.span * per_sample, _SMALL[0])
    if close_up.kind == "frequency":
        reach = 0.8 * signal.bandwidth * per_cycle
        title, y, values = (
            "Instantaneous frequency",
            Axis(unit, -reach, reach, _SMALL[1]),
            close_up.trace * per_cycle,
        )
    else:
        title, y, values = "Envelope", Axis("Amplitude", 0, 1.05, _SMALL[1]), close_up.trace
    return [spectrum, Plot(title, x, y, line=_line(x, y, np.linspace(0, x.high, len(values)), values))]


def _time_unit(samples: float, rate_hz: float | None) -> tuple[str, float]:
    """A unit that suits so many samples, and one sample in it."""
    return _unit(samples, 1 / rate_hz, {"s": 1, "ms": 1e-3, "µs": 1e-6}) if rate_hz else ("samples", 1)


def _frequency_unit(cycles: float, rate_hz: float | None) -> tuple[str, float]:
    """A unit that suits so many cycles a sample, and one cycle a sample in it."""
    return _unit(cycles, rate_hz, {"MHz": 1e6, "kHz": 1e3, "Hz": 1}) if rate_hz else ("cycles a sample", 1)


def _unit(amount: float, scale: float, units: dict[str, float]) -> tuple[str, float]:
    name = next((name for name, size in units.items() if amount * scale >= 2 * size), list(units)[-1])
    return name, scale / units[name]


def _padded(axis: Axis, low: float, high: float) -> tuple[int, int]:
    """The first pixel and the size of a box that goes round a range."""
    first, last = axis.place(np.array([low, high]))
    size = min(round(max(last - first + 2, _LEAST_BOX)), axis.pixels)
    return round(np.clip((first + last - size) / 2, 0, axis.pixels - size)), size


def _points(x: Axis, y: Axis, across: np.ndarray, up: np.ndarray) -> list[str]:
    return [f"{a:.1f} {b:.1f}" for a, b in zip(x.place(across), y.pixels - y.place(up), strict=True)]


def _line(x: Axis, y: Axis, across: np.ndarray, up: np.ndarray) -> str:
    return "M" + " ".join(_points(x, y, across, up))
