"""Frames a second from the generator, beside GNU Radio doing the same job.

    python tools/bench_generator.py

Both make QPSK frames of 128 samples through RadioML 2016's channel, and are timed by CPU time over all
threads. The peer runs under the system's Python, where GNU Radio installs, and is skipped if absent.
"""

import subprocess
import time
from pathlib import Path

from rfgrn.data.synthetic import generate_dataset

SYSTEM_PYTHON = Path("/usr/bin/python3")
QPSK_FRAMES = 20_000

# Prints the CPU seconds that it takes. The stream is not even cut into frames or scaled.
FLOWGRAPH = """
import random, sys, time
from gnuradio import blocks, channels, digital, filter, gr

sps, rate = 8, 200e3
chain = [
    blocks.vector_source_b([random.randrange(4) for _ in range(10_000)], repeat=True),
    digital.chunks_to_symbols_bc([1, 1j, -1, -1j]),
    filter.interp_fir_filter_ccf(sps, filter.firdes.root_raised_cosine(sps, sps, 1, 0.35, 16 * sps)),
    channels.dynamic_channel_model(
        rate, 0.01, 50, 0.01, 500, 8, 1, True, 4, [0, 0.9, 1.7], [1, 0.8, 0.3], 8, 0.3, 1
    ),
    blocks.head(gr.sizeof_gr_complex, int(sys.argv[1])),
    blocks.null_sink(gr.sizeof_gr_complex),
]
graph = gr.top_block()
graph.connect(*chain)
start = time.process_time()
graph.run()
print(time.process_time() - start)
"""


def generator_rate(classes: str | list[str], **settings) -> float:
    """Frames a CPU second, the best of three runs."""
    rates = []
    for _ in range(3):
        start = time.process_time()
        n_frames = len(generate_dataset(classes, **settings))
        rates.append(n_frames / (time.process_time() - start))
    return max(rates)


def has_gnuradio() -> bool:
    probe = [SYSTEM_PYTHON, "-c", "import gnuradio.channels"]
    return SYSTEM_PYTHON.exists() and subprocess.run(probe, capture_output=True).returncode == 0


def gnuradio_rate() -> float:
    command = [SYSTEM_PYTHON, "-c", FLOWGRAPH, str(128 * QPSK_FRAMES)]
    return QPSK_FRAMES / float(subprocess.check_output(command, text=True).split()[-1])


def main() -> None:
    print(f"2016 preset     {generator_rate('2016', frames_per_cell=500):9,.0f} frames/s")
    print(f"2018 preset     {generator_rate('2018', frames_per_cell=20):9,.0f} frames/s")
    ours = generator_rate(["QPSK"], frames_per_cell=QPSK_FRAMES, snr_db=10)
    print(f"QPSK            {ours:9,.0f} frames/s")
    if has_gnuradio():
        peer = gnuradio_rate()
        print(f"QPSK, GNU Radio {peer:9,.0f} frames/s (rfgrn is {ours / peer:.1f} times as fast)")
    else:
        print("QPSK, GNU Radio skipped: it is not installed")


if __name__ == "__main__":
    main()
