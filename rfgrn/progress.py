"""Reporting on long jobs."""

import time
from collections.abc import Callable

Progress = Callable[[str, int, int, str], None]  # stage, steps done, steps in all, remark

_SECONDS_BETWEEN_LINES = 10


def silent(stage: str, done: int, total: int, remark: str) -> None:
    """Report nothing."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    """`progress`, with a prefix on each stage's name."""
    return lambda stage, done, total, remark: progress(f"{prefix}: {stage}", done, total, remark)


class Printer:
    """Progress on standard error: a line that rewrites itself on a terminal, and sparse lines in a log."""

    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._stage = ""
        self._started = self._printed = 0.0
        self._first = 0

    def __call__(self, stage: str, done: int, total: int, remark: str) -> None:
        now, live = time.monotonic(), self._console.is_terminal
        if stage != self._stage:
            self._stage, self._started, self._printed, self._first = stage, now, now, done
        if done < total and not live and now - self._printed < _SECONDS_BETWEEN_LINES:
            return
        self._printed, spent = now, now - self._started
        if done == total:
            timing = f"took {_clock(spent)}"
        elif done > self._first:
            timing = f"{_clock(spent * (total - done) / (done - self._first))} left"
        else:
            timing = ""
        line = "  ".join(filter(None, [stage, f"{done}/{total}", timing, remark]))
        if live:
            width = self._console.width - 1
            self._console.out(line[:width].ljust(width), end="\n" if done == total else "\r")
        else:
            self._console.out(line)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
