"""Make QPSK with GNU Radio, and print the seconds that it took. This runs under GNU Radio's own Python.

Arguments: the number of samples, "fading" or "static", and the name of a clock in `time`. The stream is not
cut into frames, scaled or kept.
"""

import random
import sys
import time

from gnuradio import blocks, channels, digital, filter, gr

SPS, RATE_HZ = 8, 200e3
CHANNELS = {
    "fading": lambda: channels.dynamic_channel_model(  # as in RadioML 2016
        RATE_HZ, 0.01, 50, 0.01, 500, 8, 1, True, 4, [0, 0.9, 1.7], [1, 0.8, 0.3], 8, 0.3, 1
    ),
    "static": lambda: channels.channel_model(0.3, 1e-3, 1.0001, [1, 0.8, 0.3]),
}

n_samples, channel, clock = int(sys.argv[1]), CHANNELS[sys.argv[2]], getattr(time, sys.argv[3])
chain = [
    blocks.vector_source_b([random.randrange(4) for _ in range(10_000)], repeat=True),
    digital.chunks_to_symbols_bc([1, 1j, -1, -1j]),
    filter.interp_fir_filter_ccf(SPS, filter.firdes.root_raised_cosine(SPS, SPS, 1, 0.35, 16 * SPS)),
    channel(),
    blocks.head(gr.sizeof_gr_complex, n_samples),
    blocks.null_sink(gr.sizeof_gr_complex),
]
graph = gr.top_block()
graph.connect(*chain)
start = clock()
graph.run()
print(clock() - start)
