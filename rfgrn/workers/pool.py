"""Handing out tasks, and keeping each result as it comes in."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Protocol

from rfgrn.errors import InputError
from rfgrn.workers import engines
from rfgrn.workers.cluster import cluster
from rfgrn.workers.engines import Engine

_QUEUED = 2  # tasks a worker: one running and one at hand. More would only hold their inputs in memory.
_SECONDS_A_PROCESS = 4  # of work, to pay for the start of one
_ATTEMPTS = 3
_LOOK_SECONDS = 2  # between looks at whether a cluster's workers have come or gone


class Store[R](Protocol):
    """Where finished tasks are kept for a later run."""

    def load(self, name: str, /) -> R | None:
        """What was saved under `name`, if anything."""

    def save(self, name: str, result: R, /) -> None:
        """Keep a result."""


@dataclass(frozen=True)
class Workers:
    """Where independent tasks run.

    Attributes
    ----------
    scheduler : str, optional
        The address of a Dask scheduler, such as "tcp://head:8786". By default, tasks run on this machine.
    jobs : int, optional
        How many processes to use on this machine. By default one a core, or fewer if the work is short.

    Examples
    --------
    >>> Workers(jobs=4)
    Workers(scheduler=None, jobs=4)
    >>> Workers("tcp://head:8786")
    Workers(scheduler='tcp://head:8786', jobs=None)
    """

    scheduler: str | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and (self.scheduler is not None or self.jobs < 1):
            raise InputError(f"jobs is {self.jobs}; give 1 or more, and only without a scheduler")

    def check(self) -> None:
        """Find out before a long job that the cluster, if there is one, can do its part."""
        if self.scheduler is not None:
            with cluster(self.scheduler):
                pass

    def run[R](
        self, names: Sequence[str], task: Callable[[str], Callable[[], R]], store: Store[R], *, seconds: float
    ) -> Iterator[R]:
        """The result of each task, in order. Those that `store` has are not run again.

        Parameters
        ----------
        names : sequence of str
        task : callable
            From a name to the work: a call without arguments that can be pickled with all that it needs,
            and gives the same result anywhere. It is made here, shortly before a worker is free for it.
        store : Store
            It is given each result as soon as that is in.
        seconds : float
            Roughly what one task takes on one core. 0 keeps local work in this process, as a GPU wants.
        """
        wanted = Counter(names)
        results = {name: saved for name in wanted if (saved := store.load(name)) is not None}
        batch = _Batch([name for name in wanted if name not in results], task, store)
        with closing(self._arrivals(batch, seconds)) as arrivals:
            for name in names:
                while name not in results:
                    results.update([next(arrivals)])
                wanted[name] -= 1
                yield results[name] if wanted[name] else results.pop(name)

    def _arrivals[R](self, batch: _Batch[R], seconds: float) -> Generator[tuple[str, R]]:
        """A cluster tries a dead worker's tasks again by itself; here, that takes a new set of processes."""
        for _ in range(_ATTEMPTS if self.scheduler is None else 1):
            try:
                with self._engine(len(batch.unfinished), seconds) as engine:
                    yield from batch.on(engine)
                return
            except BrokenExecutor:
                continue
        raise InputError(
            "workers keep dying, probably for lack of memory; "
            "run the same command with fewer jobs or larger workers, and it resumes"
        )

    def _engine(self, n_tasks: int, seconds: float) -> AbstractContextManager[Engine]:
        if self.scheduler is not None:
            return cluster(self.scheduler)
        worthwhile = int(n_tasks * seconds / _SECONDS_A_PROCESS)
        jobs = min(self.jobs or (worthwhile > 1 and min(worthwhile, engines.cores())), n_tasks)
        return engines.processes(jobs) if jobs > 1 else engines.this_process()


LOCAL = Workers()


class _Batch[R]:
    """The tasks that remain."""

    def __init__(self, names: list[str], task: Callable[[str], Callable[[], R]], store: Store[R]) -> None:
        self.unfinished, self._task, self._store = dict.fromkeys(names), task, store

    def on(self, engine: Engine) -> Iterator[tuple[str, R]]:
        """Names and results, as they finish."""
        waiting, running = list(reversed(self.unfinished)), dict[Future[R], str]()
        try:
            while waiting or running:
                room = max(_QUEUED * engine.width(), 1)
                while waiting and len(running) < room:
                    name = waiting.pop()
                    running[engine.submit(self._task(name))] = name
                done = wait(running, _LOOK_SECONDS, FIRST_COMPLETED).done
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    yield self._keep(running.pop(future), future)
        finally:  # after an error or an interrupt, what has finished meanwhile is not lost
            for future, name in running.items():
                if future.done() and future.exception() is None:
                    self._keep(name, future)

    def _keep(self, name: str, future: Future[R]) -> tuple[str, R]:
        self._store.save(name, result := future.result())
        del self.unfinished[name]
        return name, result
