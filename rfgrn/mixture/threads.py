"""Parallel work whose result does not depend on the number of threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that it is limited too.
from threadpoolctl import ThreadpoolController

Map = Callable[..., Iterable]

_MIN_THREADED_VALUES = 500_000  # with less data than this, handing out tasks costs more than it saves


@cache  # finding the libraries takes milliseconds
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def task_map(n_values: int) -> Iterator[Map]:
    """An ordered `map` over as many threads as BLAS had, with BLAS held to one meanwhile.

    A task is then the same arithmetic at any thread count, which a threaded BLAS does not promise.
    """
    n_threads = min((library["num_threads"] for library in _blas().info()), default=None)
    with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        yield map if n_threads == 1 or n_values < _MIN_THREADED_VALUES else pool.map
