"""Numba kernels that also work from a read-only install."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to run without the GIL, and keep the result on disk if there is a place for it."""
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the package, the home folder nor NUMBA_CACHE_DIR can be written to
        return njit(nogil=True)(function)
