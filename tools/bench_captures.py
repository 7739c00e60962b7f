"""Time the reading of raw captures beside plain NumPy, in CPU seconds: python tools/bench_captures.py."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat
from rfgrn.radio.health import check_health

FILE_BYTES = 2**30
SLICE = 2**16


def cpu_seconds(job: Callable[[], object]) -> float:
    """The best of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def compare(path: Path, sample_format: SampleFormat) -> None:
    scale = 1 if sample_format.dtype.kind == "f" else 2 ** (8 * sample_format.width - 1)
    noise = np.random.default_rng(0).normal(sample_format.zero, scale / 10, 2**20).astype(sample_format.dtype)
    with path.open("wb") as file:
        for _ in range(FILE_BYTES // noise.nbytes):
            file.write(noise)
    samples = open_recordings(path)[0].segments[0].samples

    def ours() -> None:
        for start in range(0, len(samples), SLICE):
            samples[start : start + SLICE]

    def plain() -> None:
        with path.open("rb") as file:
            while len(values := np.fromfile(file, sample_format.dtype, 2 * SLICE)):
                ((values.astype(np.float32) - sample_format.zero) / scale).view(np.complex64)

    ours_s, plain_s = cpu_seconds(ours), cpu_seconds(plain)
    open_s, health_s = cpu_seconds(lambda: open_recordings(path)), cpu_seconds(lambda: check_health(samples))
    print(
        f"{sample_format.name:<5} 1 GiB in {ours_s:.2f} s, NumPy {plain_s:.2f} s ({plain_s / ours_s:.1f}x); "
        f"open {1e3 * open_s:.0f} ms, health {1e3 * health_s:.0f} ms"
    )


if __name__ == "__main__":
    for name in ("cu8", "cs16", "cf32"):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder, f"noise.{name}"), FORMATS[name])
