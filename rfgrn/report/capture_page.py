"""One self-contained page about any number of captures."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rfgrn import __version__
from rfgrn.data.captures.recording import Recording
from rfgrn.report import signals
from rfgrn.report.templates import TEMPLATES
from rfgrn.report.text import counted, printable
from rfgrn.score.results import Result
from rfgrn.score.task import MOST_DRAWN

_MOST_LISTED, _MOST_LISTED_LATE = 500, 5
_MOST_PLOTTED = 12
_MOST_NUMBERED = 40
_ANCHOR = "<anchor>"  # until a section's place on the page is known. No escaped text can hold it.


def draw(recording: Recording, result: Result) -> str:
    """A capture's part of the page, with pictures of it and of its strongest signals."""
    # Only a process that draws pays for Matplotlib and torch.
    from rfgrn.report.plots import close_up_plots, waterfall_plot
    from rfgrn.score.views import view

    listed = {place: result.signals[place] for place in result.strongest(_MOST_LISTED)}
    plotted = result.strongest(_MOST_PLOTTED)
    views = view(recording, list(listed.values()), [listed[place] for place in plotted])
    waterfalls = [
        waterfall_plot(power_db, result, {p: s for p, s in listed.items() if s.channel == channel})
        for channel, power_db in enumerate(views.waterfalls)
    ]
    close_ups = {
        place: close_up_plots(close_up, listed[place], result.sample_rate_hz)
        for place, close_up in zip(plotted, views.close_ups, strict=True)
    }
    numbered = listed if len(listed) <= _MOST_NUMBERED else plotted
    return _section(result, listed=listed, numbered=numbered, waterfalls=waterfalls, close_ups=close_ups)


class Section(NamedTuple):
    """What the page shows of one capture."""

    result: Result
    drawing: str

    def html(self, anchor: str) -> str:
        """With ids that start with `anchor`."""
        return self.drawing.replace(_ANCHOR, anchor)


@dataclass
class CapturePage:
    """A page that is filled one capture at a time."""

    sections: list[Section] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, result: Result, drawing: str | None) -> None:
        """A capture with what `draw` made of it. Without that, or late on the page, it gets a short table."""
        if drawing is None or len(self.sections) >= MOST_DRAWN:
            listed = result.strongest(_MOST_LISTED_LATE)
            drawing = _section(result, listed=listed, waterfalls=[], close_ups={})
        self.sections.append(Section(result, drawing))

    def html(self) -> str:
        """The page, which loads nothing and runs no script."""
        return _render("score.html", sections=self.sections, failures=self.failures, version=__version__)


def _section(result: Result, **parts: Any) -> str:
    """Signals go by their places in the result."""
    return _render("capture.html", result=result, anchor=_ANCHOR, **parts)


def _render(template: str, **values: Any) -> str:
    helpers = {"table": signals, "counted": counted, "printable": printable}
    return TEMPLATES.get_template(template).render(helpers | values)
