"""Time ``rfgrn score`` as a user runs it, beside its peers, on generated 8-bit captures.

Run as ``python tools/bench_score.py [--gib 1] [--memory-gib 10] [--folder DIR]`` on Linux, with room for the
larger capture. Times are by the clock, start-up included, with the file in the page cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from scipy import signal

RATE_HZ = 2_400_000
BLOCK = 1_800_000  # samples to a burst, which makes 298 bursts in a GiB
BURST_START, BURST_LENGTH = 600_000, 48_000
SCORE = [sys.executable, "-m", "rfgrn", "score", "--json", f"--rate={RATE_HZ}"]
# Linux hands a child its parent's peak memory, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    signals: int


def burst(rng: np.random.Generator) -> np.ndarray:
    """QPSK, FSK or OOK at a random rate and offset."""
    period = rng.integers(8, 80)
    symbols = np.repeat(rng.integers(4, size=BURST_LENGTH // period + 1), period)[:BURST_LENGTH]
    kinds = [
        np.convolve(1j**symbols, np.hanning(period) / (period / 2), "same"),
        np.exp(1j * np.pi * np.cumsum(symbols % 2 * 2 - 1) / period),
        symbols % 2,
    ]
    return kinds[rng.integers(3)] * np.exp(2j * np.pi * rng.uniform(-0.35, 0.35) * np.arange(BURST_LENGTH))


def write_capture(path: Path, n_samples: int) -> int:
    """Write noise with a burst in each block, and return the number of bursts."""
    rng = np.random.default_rng(0)
    noise = rng.normal(128, 4, 4 * min(BLOCK, n_samples)).astype(np.uint8)
    starts = range(0, n_samples, BLOCK)
    with path.open("wb") as file:
        for start in starts:
            length = min(BLOCK, n_samples - start)
            block = noise[rng.integers(len(noise) // 2) :][: 2 * length].copy()
            part = block[2 * min(BURST_START, length // 3) :][: 2 * BURST_LENGTH]
            part[:] = part + (20 * burst(rng)).view(float)[: len(part)].round()
            file.write(block)
    return len(starts)


def run(*command: object, stdin: IO[bytes] | None = None) -> Run:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *map(str, command)],
        stdin=stdin,
        capture_output=True,
        check=True,
    )
    seconds = time.perf_counter() - started
    signals = sum(len(json.loads(line)["signals"]) for line in done.stdout.splitlines())
    return Run(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, signals)


def spectrogram_seconds(path: Path, piece_bytes: int) -> float:
    """SciPy's time alone: reading and converting the samples are not counted.

    One call on a whole GiB would need about 20 GB. Pieces that fit the cache are its fastest way.
    """
    seconds = 0.0
    with path.open("rb") as file:
        while data := file.read(piece_bytes):
            iq = (np.frombuffer(data, np.uint8).astype(np.float32) - 127.5).view(np.complex64)
            started = time.perf_counter()
            signal.spectrogram(iq, nperseg=1024, return_onesided=False)
            seconds += time.perf_counter() - started
    return seconds


def live_delays(path: Path) -> tuple[list[float], float]:
    """Pipe a capture in at its own rate.

    Returns the seconds from each burst's end to its report, and the most that the writer was held up.
    """
    process = subprocess.Popen([*SCORE, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    started, lags = time.perf_counter(), []

    def play() -> None:
        with path.open("rb") as file, process.stdin:
            while data := file.read(1 << 18):  # as rtl_sdr writes
                due = started + file.tell() / (2 * RATE_HZ)
                time.sleep(max(due - time.perf_counter(), 0))
                process.stdin.write(data)
                lags.append(time.perf_counter() - due)

    threading.Thread(target=play).start()
    delays = [
        time.perf_counter() - started - found["start_s"] - found["duration_s"]
        for line in process.stdout
        for found in json.loads(line)["signals"]
    ]
    process.wait()
    return delays, max(lags)


def row(job: str, ours: Run, bursts: int, peer: str = "", peer_s: float | None = None) -> None:
    compared = f"{peer} | {peer_s:.2f} | {ours.seconds / peer_s:.2f}" if peer_s else "| |"
    print(
        f"| {job} | {ours.signals} of {bursts} | {ours.peak_mb:.0f} | {ours.seconds:.2f} | {compared} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=1, help="the size that is timed against SciPy")
    parser.add_argument("--memory-gib", type=float, default=10, help="the size for peak memory; 0 for none")
    parser.add_argument("--live-s", type=float, default=20, help="the length of the real-time stream")
    parser.add_argument("--repeats", type=int, default=5, help="of the small file, of which the best counts")
    parser.add_argument("--folder", type=Path, help="where to write the captures")
    settings = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores\n")
    print("| Job | Signals | Peak MB | Seconds | Peer | Its seconds | Ratio |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=settings.folder) as folder:
        path = Path(folder, "capture.cu8")
        bursts = write_capture(path, 1 << 17)
        pairs = [
            (run(*SCORE, path), run(sys.executable, "-c", "import torch")) for _ in range(settings.repeats)
        ]
        ours, torch = map(min, zip(*pairs, strict=True))
        row("256 KiB file", ours, bursts, "`import torch`", torch.seconds)

        bursts = write_capture(path, int(settings.gib * 2**29))
        peers = {f"SciPy, {mib} MiB a call": spectrogram_seconds(path, mib << 20) for mib in (4, 256)}
        ours = run(*SCORE, path)
        for peer, peer_s in peers.items():
            row(f"{settings.gib:g} GiB file", ours, bursts, peer, peer_s)
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            row("The same through a pipe", run(*SCORE, "-", stdin=cat.stdout), bursts, peer, peer_s)

        if settings.memory_gib:
            bursts = write_capture(path, int(settings.memory_gib * 2**29))
            row(f"{settings.memory_gib:g} GiB file", run(*SCORE, path), bursts)
            row("The same with `--html`", run(*SCORE, path, "--html", Path(folder, "page.html")), bursts)

        bursts = write_capture(path, int(settings.live_s * RATE_HZ))
        delays, lag = live_delays(path)
    print(
        f"\nLive at 2.4 MS/s: {len(delays)} signals of {bursts}, reported a median {np.median(delays):.2f} s "
        f"after their ends, and the first after {delays[0]:.2f} s. The source waited {lag:.2f} s at most."
    )


if __name__ == "__main__":
    main()
