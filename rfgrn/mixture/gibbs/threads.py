"""One pool of threads for BLAS and Numba alike, so that no two pools compete for the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  Loads the BLAS that Numba calls, so that it is limited too.
from threadpoolctl import ThreadpoolController

Map = Callable[..., Iterable]

_MIN_THREADED_VALUES = 500_000  # with less data than this, handing out tasks costs more than it saves


@contextmanager
def task_map(n_values: int) -> Iterator[Map]:
    """An ordered `map` over as many threads as BLAS had, with BLAS held to one meanwhile.

    A task is then the same arithmetic at any thread count, which a threaded BLAS does not promise.
    """
    blas = ThreadpoolController().select(user_api="blas")
    n_threads = min((library["num_threads"] for library in blas.info()), default=None)
    with blas.limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        yield map if n_threads == 1 or n_values < _MIN_THREADED_VALUES else pool.map
