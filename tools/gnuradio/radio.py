"""The eleven RadioML 2016 modulations from GNU Radio's own modulators and channel model.

A signal source that shares no code with rfgrn. It needs Debian's gnuradio,
espeak-ng and sox, and runs under the system's python3. The functions import GNU Radio
themselves, so that the commands give their help under any Python.
"""

import subprocess
from functools import cache

import numpy as np
from scipy import signal

RATE_HZ = 200e3
AUDIO_HZ = 50e3
CLASSES = ["8PSK", "AM-DSB", "AM-SSB", "BPSK", "CPFSK", "GFSK", "PAM4", "QAM16", "QAM64", "QPSK", "WBFM"]
TEXT = (
    "station harbour weather northern signal repeat channel thirty seven landing clear "
    "over wind pressure falling slowly ferry bridge morning copy that stand by zulu"
)


def _square(side):
    levels = np.arange(side) * 2 - (side - 1)
    return (levels[:, None] + 1j * levels).ravel()


CONSTELLATIONS = {
    "BPSK": np.array([1, -1]),
    "QPSK": np.exp(2j * np.pi * np.arange(4) / 4),
    "8PSK": np.exp(2j * np.pi * np.arange(8) / 8),
    "PAM4": np.array([-3, -1, 1, 3]),
    "QAM16": _square(4),
    "QAM64": _square(8),
}


def _run(source, *chain):
    from gnuradio import blocks, gr

    graph, sink = gr.top_block(), blocks.vector_sink_c()
    graph.connect(source, *chain, sink)
    graph.run()
    return np.array(sink.data(), np.complex64)


@cache
def _speech():
    """Synthetic speech with its pauses cut out, peak 1."""
    text = " ".join(np.random.default_rng(0).choice(TEXT.split(), 400))
    wav = subprocess.run(["espeak-ng", "--stdout", text], capture_output=True, check=True).stdout
    sox = ["sox", "-V1", "-t", "wav", "-", "-t", "f32", "-r", str(AUDIO_HZ), "-"]
    audio = np.frombuffer(subprocess.run(sox, input=wav, capture_output=True, check=True).stdout, np.float32)
    pieces = audio[: len(audio) // 500 * 500].reshape(-1, 500)
    voiced = pieces[pieces.std(1) > 0.3 * audio.std()].ravel()
    return voiced / np.abs(voiced).max()


def modulate(name, n, rng, sps=8, rolloff=0.35):
    """n unit-power baseband samples of one class."""
    from gnuradio import analog, blocks, digital, filter

    symbols = n // sps + 200
    if name in CONSTELLATIONS:
        taps = filter.firdes.root_raised_cosine(sps, sps, 1.0, rolloff, 11 * sps)
        points = rng.choice(CONSTELLATIONS[name], symbols).astype(np.complex64)
        iq = _run(blocks.vector_source_c(points), filter.interp_fir_filter_ccf(sps, taps))
    elif name == "GFSK":
        data = blocks.vector_source_b(rng.integers(0, 256, symbols // 8 + 8).tolist())
        iq = _run(data, digital.gfsk_mod(sps, sensitivity=0.8 / sps, bt=0.35))
    elif name == "CPFSK":
        iq = _run(
            blocks.vector_source_b(rng.integers(0, 2, symbols).tolist()), analog.cpfsk_bc(0.5, 1.0, sps)
        )
    else:
        length = n // 4 + 2000
        start = rng.integers(len(_speech()) - length)
        audio = _speech()[start : start + length]
        if name == "WBFM":
            iq = _run(blocks.vector_source_f(audio), analog.wfm_tx(AUDIO_HZ, RATE_HZ))
        else:
            audio = signal.resample_poly(audio, 4, 1)
            iq = 1 + audio + 0j if name == "AM-DSB" else signal.hilbert(audio)
    iq = iq[100 * sps :][:n]
    return (iq / np.sqrt(np.mean(np.abs(iq) ** 2))).astype(np.complex64)


def fade(iq, rng):
    """RadioML 2016's published clock drift, carrier drift and Rician multipath, without noise."""
    from gnuradio import blocks, channels

    model = channels.dynamic_channel_model(
        RATE_HZ, 0.01, 50, 0.01, 500, 8, 1, True, 4, [0.0, 0.9, 1.7], [1, 0.8, 0.3], 8, 0.0,
        int(rng.integers(1, 2**30)),
    )  # fmt: skip
    faded = _run(blocks.vector_source_c(iq), model)[100:]
    return faded / np.sqrt(np.mean(np.abs(faded) ** 2))


def add_noise(iq, snr_db, rng):
    """White noise, snr_db below a unit-power signal over the whole sample rate."""
    noise = rng.standard_normal((*iq.shape, 2)).view(np.complex128)[..., 0]
    return (iq + noise * np.sqrt(10 ** (-snr_db / 10) / 2)).astype(np.complex64)
