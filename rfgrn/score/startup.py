"""Keeping the interpreter out of the way of slow imports, which are most of a short run."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_USUAL_INTERVAL_S = sys.getswitchinterval()
_SHORT_INTERVAL_S = 0.0002


@contextmanager
def collector_paused() -> Iterator[None]:
    """Modules live to the end, so searching them for garbage is wasted. They join the oldest generation."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        if was_on:
            gc.enable()


@contextmanager
def quick_switching() -> Iterator[None]:
    """At Python's usual 5 ms, a thread that reads or scans starves while another imports torch."""
    sys.setswitchinterval(_SHORT_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(_USUAL_INTERVAL_S)
