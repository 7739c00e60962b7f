"""The finished part of a batch, kept on disk so that a stopped run can resume."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from rfgrn.score.outcomes import Outcome, Scored
from rfgrn.score.results import from_fields

_ABANDONED_S = 30 * 24 * 3600


class Journal:
    """A `Store`: a private file, to which each finished capture adds a line of JSON.

    A line that a kill or a full disk cut short is passed over. Without a folder, nothing is kept.
    """

    def __init__(self, folder: Path | None, run: str, tell: Callable[[str], object]) -> None:
        self._path = folder and folder / f"rfgrn-score-{run}.jsonl"
        self._tell, self._writable = tell, True
        self._kept = _read(self._path) if self._path else {}

    def load(self, key: str, /) -> list[Outcome] | None:
        """What an earlier run saved."""
        return self._kept.get(key)

    def save(self, key: str, outcomes: list[Outcome], /) -> None:
        """Keep a capture's outcomes, unless any is a failure, whose cause may pass."""
        if not (self._path and self._writable and all(isinstance(one, Scored) for one in outcomes)):
            return
        line = json.dumps([key, [asdict(one) for one in outcomes]])
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(self._path, "a", encoding="ascii", opener=_privately) as file:
                file.write(f"\n{line}")
        except OSError as error:
            self._writable = False
            self._tell(
                f"{self._path.parent}: cannot be written ({error.strerror}), so this run cannot resume"
            )

    def discard(self) -> None:
        """Delete it, and those of runs that nobody has resumed for a month."""
        if self._path:
            with suppress(OSError):
                self._path.unlink(missing_ok=True)
                for other in self._path.parent.glob("rfgrn-score-*.jsonl"):
                    if time.time() - other.stat().st_mtime > _ABANDONED_S:
                        other.unlink()


def _read(path: Path) -> dict[str, list[Outcome]]:
    kept: dict[str, list[Outcome]] = {}
    with suppress(OSError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError, TypeError, LookupError):
                key, outcomes = json.loads(line)
                kept[key] = [Scored(from_fields(one["result"]), one["drawing"]) for one in outcomes]
    return kept


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
