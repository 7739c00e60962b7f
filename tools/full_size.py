"""Peak memory of an rfgrn command, and its time spent reading frames from disk, starting with a cold cache.

    python tools/full_size.py train full.hdf5 --out grn.safetensors --recipe quick

Linux only. Reads that overlap with computing count in full, so the share is an upper bound.
"""

import os
import resource
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from rfgrn.cli import main
from rfgrn.data.formats.on_disk import FileFrames

seconds: Counter[str] = Counter()
read = FileFrames.__getitem__


def timed_read(frames, rows):
    start = time.perf_counter()
    x = read(frames, rows)
    waited_for = threading.current_thread() is threading.main_thread()
    seconds["waited for" if waited_for else "read ahead"] += time.perf_counter() - start
    return x


if __name__ == "__main__":
    with Path(sys.argv[2]).open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    FileFrames.__getitem__ = timed_read
    start = time.perf_counter()
    try:
        main(sys.argv[1:])
    finally:
        total = time.perf_counter() - start
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{total:.0f} s in all; peak resident memory {peak_gb:.2f} GB")
        for kind, spent in seconds.items():
            print(f"frames {kind}: {spent:.1f} s, {spent / total:.1%}")
