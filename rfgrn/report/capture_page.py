"""One self-contained page about any number of captures."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rfgrn import __version__
from rfgrn.data.captures.recording import Recording
from rfgrn.report import signal_table
from rfgrn.report.plots import Plot, close_up_plots, waterfall_plot
from rfgrn.report.readable import counted, printable
from rfgrn.report.templates import TEMPLATES
from rfgrn.score.results import Result
from rfgrn.score.views import view

_MOST_PLOTS = 2000  # on a page, a waterfall counting as ten; later captures get a short table alone
_MOST_LISTED, _MOST_LISTED_LATE = 500, 5
_MOST_PLOTTED = 12
_MOST_NUMBERED = 40


class Section(NamedTuple):
    """What the page shows of one capture. Signals go by their places in the result."""

    result: Result
    listed: list[int]
    numbered: list[int]
    waterfalls: list[Plot]
    close_ups: dict[int, list[Plot]]


@dataclass
class CapturePage:
    """A page that is filled one capture at a time, so that no recording is kept open for it."""

    sections: list[Section] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    _plots: int = 0

    def add(self, recording: Recording, result: Result) -> None:
        """Draw a capture and its strongest signals."""
        if self._plots >= _MOST_PLOTS:
            self.sections.append(Section(result, result.strongest(_MOST_LISTED_LATE), [], [], {}))
            return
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
        numbered = list(listed) if len(listed) <= _MOST_NUMBERED else plotted
        self.sections.append(Section(result, list(listed), numbered, waterfalls, close_ups))
        self._plots += 10 * len(waterfalls) + 2 * len(close_ups)

    def html(self) -> str:
        """The page, which loads nothing and runs no script."""
        return TEMPLATES.get_template("score.html").render(
            sections=self.sections,
            failures=self.failures,
            table=signal_table,
            counted=counted,
            printable=printable,
            version=__version__,
        )
