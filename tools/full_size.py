"""Peak memory of an rfgrn command, and how long it waits for frames from disk, starting with a cold cache.

    python -m tools.full_size train full.hdf5 --out grn.safetensors --recipe quick

Linux only. Frames are read ahead on a thread, so what reading costs is the wait for that thread.
"""

import os
import resource
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future
from pathlib import Path

from rfgrn.cli import main
from rfgrn.data.reading.on_disk import FileFrames

seconds: Counter[str] = Counter()


def timed(function):
    def call(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        waiting = threading.current_thread() is threading.main_thread()
        seconds["waiting for frames" if waiting else "reading ahead"] += time.perf_counter() - start
        return result

    return call


if __name__ == "__main__":
    with Path(sys.argv[2]).open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    FileFrames.__getitem__, Future.result = timed(FileFrames.__getitem__), timed(Future.result)
    start = time.perf_counter()
    try:
        main(sys.argv[1:])
    finally:
        total = time.perf_counter() - start
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{total:.0f} s in all; peak resident memory {peak_gb:.2f} GB")
        for kind, spent in seconds.items():
            print(f"{kind}: {spent:.1f} s, {spent / total:.1%}")
