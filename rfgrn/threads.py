"""Threads within one process. BLAS's own count is the allowance, so OMP_NUM_THREADS limits them all."""

import os
from functools import cache

import numpy  # noqa: F401  Loads the BLAS that is asked.
from threadpoolctl import ThreadpoolController


def allowed_threads() -> int:
    """How many cores this process may keep busy."""
    return min((library["num_threads"] for library in _blas().info()), default=os.cpu_count() or 1)


@cache  # finding the libraries takes milliseconds
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
