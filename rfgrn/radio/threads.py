"""Spreading the pieces of a long capture over threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

_MOST_THREADS = 4  # more only queue for the interpreter


@contextmanager
def thread_map(*, threaded: bool) -> Iterator[Callable[[Callable, Sequence], Iterator[Any]]]:
    """`map`, on threads if asked. An error or an interrupt drops the work that has not begun."""
    if not threaded:
        yield map
        return
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        with threadpool_limits(1, "blas"):  # its idle threads would spin on the cores that ours need
            yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
