"""A race between our ways of doing a job and its rivals, and how it is timed."""

import math
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import psutil

Job = Callable[[], Any]

PYTHON, COMMAND, PIPE, STREAM, LIVE = "Python", "command", "pipe", "Python stream", "live"
_STARTS_A_PROCESS = (COMMAND, PIPE)

_MOST_ROUNDS = 25
_ENOUGH_S = 1.0  # after which no further round starts
_SECOND_ROUND_S = 6.0  # but a race that is quicker than this gets two


class Elapsed(float):
    """Seconds, as the result of a job that times itself."""


class Ours(NamedTuple):
    """One way to have rfgrn do a job."""

    job: str
    interface: str
    run: Job


class Peer(NamedTuple):
    """Another tool that does the same job. Beside a command, it is charged for `start` as well as `run`."""

    name: str
    run: Job
    start: Job | None = None


class Floor(Peer):
    """A part of the job, which any way of doing it has to pay for."""


class Race(NamedTuple):
    """Each of `ours` against each of `rivals`. `quality` describes any result of theirs that is not None."""

    input: str
    ours: Sequence[Ours]
    rivals: Sequence[Peer]
    quality: Callable[[Any], str] | None = None


class Row(NamedTuple):
    """One line of the table."""

    feature: str
    interface: str
    input: str
    ours_s: float
    rival: str
    rival_s: float
    is_floor: bool
    rounds: int
    qualities: tuple[str, ...]

    @property
    def ratio(self) -> float:
        """The rival's time over ours, so that higher is better."""
        return self.rival_s / self.ours_s


@dataclass(frozen=True)
class Stopwatch:
    """Times by the wall clock or by CPU time. `patience` multiplies the time that is spent on repeats."""

    cpu_time: bool = False
    patience: float = 1.0

    def run(self, feature: str, race: Race) -> list[Row]:
        """A row for each pair of one of ours and a rival, from the best of interleaved rounds."""
        jobs = [side.run for side in (*race.ours, *race.rivals)]
        if any(ours.interface in _STARTS_A_PROCESS for ours in race.ours):
            jobs += [rival.start for rival in race.rivals if rival.start]
        seconds, results, rounds = self._best_times(jobs)
        quality = {
            job: race.quality(found) for job, found in results.items() if race.quality and found is not None
        }

        def row(ours: Ours, rival: Peer) -> Row:
            start_s = seconds[rival.start] if rival.start and ours.interface in _STARTS_A_PROCESS else 0.0
            return Row(
                feature=f"{feature}: {ours.job}",
                interface=ours.interface,
                input=race.input,
                ours_s=seconds[ours.run],
                rival=rival.name,
                rival_s=seconds[rival.run] + start_s,
                is_floor=isinstance(rival, Floor),
                rounds=rounds,
                qualities=tuple(quality[side.run] for side in (ours, rival) if side.run in quality),
            )

        return [row(ours, rival) for ours in race.ours for rival in race.rivals]

    def fastest[Setting](self, job: Callable[[Setting], Any], settings: Iterable[Setting]) -> Setting:
        """The setting, such as a batch size, at which a rival is quickest."""
        trials = {partial(job, setting): setting for setting in settings}
        seconds, _, _ = self._best_times(list(trials))
        return trials[min(trials, key=seconds.__getitem__)]

    def _best_times(self, jobs: Sequence[Job]) -> tuple[dict[Job, float], dict[Job, Any], int]:
        """Each job's least time and last result, and the number of rounds."""
        seconds, results, began = dict.fromkeys(jobs, math.inf), {}, self._now()
        for rounds in range(1, _MOST_ROUNDS + 1):
            for job in seconds:
                results[job] = None  # freeing the last result is not part of the job
                start = self._now()
                results[job] = job()
                spent = results[job] if isinstance(results[job], Elapsed) else self._now() - start
                seconds[job] = min(seconds[job], spent)
            if self._now() - began > self.patience * (_SECOND_ROUND_S if rounds == 1 else _ENOUGH_S):
                break
        return seconds, results, rounds

    def _now(self) -> float:
        if not self.cpu_time:
            return time.perf_counter()
        workers = [psutil.Process(child.pid).cpu_times() for child in multiprocessing.active_children()]
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + ended.ru_utime + ended.ru_stime + sum(w.user + w.system for w in workers)
