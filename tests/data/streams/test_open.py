import socket
import struct
import subprocess
import sys
import threading
import time
from itertools import pairwise, repeat
from pathlib import Path

import numpy as np
import pytest
import zmq

from rfgrn.data.streams import feed, zeromq
from rfgrn.data.streams.feed import Block, Feed, Tags
from rfgrn.data.streams.open import is_stream, open_stream
from rfgrn.errors import InputError

COUNT = np.arange(20_000).astype(np.complex64)  # each sample holds its own index
SYSTEM_PYTHON = Path("/usr/bin/python3")
FLOWGRAPH = """
import sys, pmt
from gnuradio import blocks, gr, zeromq
values = [pmt.to_pmt(v) for v in (1.5, 7, 1j, "text", {"a": (1, 2.0)}, [1, "b"])]
values.append(pmt.init_f32vector(2, [1, 2]))
tags = [gr.python_to_tag((900 * i, pmt.intern("key"), v, pmt.PMT_F)) for i, v in enumerate(values)]
graph = gr.top_block()
for sink in (zeromq.pub_sink(8, 1, "tcp://127.0.0.1:*", 100, True, -1, "topic"),
             zeromq.pub_sink(8, 1, "tcp://127.0.0.1:*", 100, False),
             zeromq.push_sink(8, 1, "tcp://127.0.0.1:*", 100, True),
             zeromq.rep_sink(8, 1, "tcp://127.0.0.1:*", 100, True)):
    graph.connect(blocks.vector_source_c(range(20000), True, 1, tags), blocks.throttle(8, 4e5), sink)
    print(sink.last_endpoint(), flush=True)
graph.start()
sys.stdin.read()
graph.stop()
"""


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(feed, "STEP_S", 0.02)


def feed_of(blocks, rate_hz=None, duration_s=None):
    return Feed((block for block in blocks), 8, rate_hz=rate_hz, duration_s=duration_s)


def received(source, most=1000):
    """Each sample that arrives, and its place in the stream."""
    pieces = list(source.pieces(most))
    places = [piece.first + np.arange(sum(map(len, piece.blocks)) // 8) for piece in pieces]
    return np.frombuffer(b"".join(b"".join(piece.blocks) for piece in pieces), np.complex64), np.concatenate(
        places
    )


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)


def test_reads_may_end_anywhere_in_a_sample():
    data = COUNT.tobytes() + b"abc"
    cuts = [0, *sorted(np.random.default_rng(0).integers(len(data), size=300)), len(data)]
    samples, places = received(feed_of(Block(data[start:stop]) for start, stop in pairwise(cuts)))
    np.testing.assert_array_equal([samples, places], [COUNT, COUNT])


def test_a_source_that_can_wait_loses_nothing(monkeypatch):
    monkeypatch.setattr(feed, "BACKLOG_BYTES", 20_000)
    source = feed_of(Block(part.tobytes()) for part in np.split(COUNT, 100))
    wait_for(lambda: source.held_up)
    assert source.position <= 20_000 / 8 + 200
    np.testing.assert_array_equal(received(source)[0], COUNT)


@pytest.mark.parametrize("known_live", [True, False])
def test_a_live_source_has_its_oldest_samples_dropped_and_counted(monkeypatch, known_live):
    monkeypatch.setattr(feed, "BACKLOG_BYTES", 20_000)
    monkeypatch.setattr(Feed, "pace", 5e9 if known_live else 1.01e6)
    source = feed_of((Block(part.tobytes(), known_live) for part in np.split(COUNT, 100)), rate_hz=1e6)
    wait_for(lambda: source.position == len(COUNT))
    samples, places = received(source)
    np.testing.assert_array_equal(samples, places)
    assert len(samples) + source.overflowed == len(COUNT) and len(samples) < 3000 and places[-1] == 19_999


def test_a_gap_closes_what_came_before_it():
    go_on = threading.Event()

    def blocks():
        yield Block(bytes(80))
        go_on.wait(20)
        yield Block(bytes(80), lost=5)

    pieces = feed_of(blocks()).pieces(10)
    assert next(pieces) == (0, [bytes(80)], False, Tags())
    go_on.set()
    assert (next(pieces), next(pieces).first) == ((10, [], True, Tags()), 15)


def test_a_duration_is_counted_in_samples_or_else_by_the_clock(monkeypatch):
    assert len(received(feed_of(repeat(Block(bytes(800))), rate_hz=1000, duration_s=1.234))[0]) == 1234
    assert (
        len(received(feed_of((time.sleep(0.01) or Block(bytes(8)) for _ in repeat(0)), duration_s=0.2))[0])
        < 22
    )
    monkeypatch.setattr(feed, "QUIET_S", 0.05)
    assert not list(feed_of((time.sleep(0.01) or Block(b"") for _ in repeat(0)), 1000, 0.05).pieces(10))


def test_addresses_are_told_from_paths():
    assert all(map(is_stream, ["-", "rtl_tcp://host", "ZMQ://host:1"]))
    assert not any(map(is_stream, ["a.cu8", "./-", "C://a.cu8", "rtl_tcp:1.cu8"]))


@pytest.mark.parametrize("kind", [zmq.XPUB, zmq.PUSH])
@pytest.mark.parametrize("tagged", [False, True])
def test_zmq_sinks_of_either_kind_are_read_and_offsets_show_losses(kind, tagged):
    tag = struct.pack("<Q", 0) + b"\x02\x00\x01k" + b"\x04" + struct.pack(">d", 1.5) + b"\x01"
    with zmq.Context() as context, context.socket(kind) as sink:
        sink.linger, sink.rcvtimeo, sink.sndtimeo = 0, 20_000, 20_000
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        source = open_stream(f"zmq://127.0.0.1:{port}", rate_hz=100, duration_s=30 + 10 * tagged).feed
        key = [sink.recv() and b"topic"] if kind == zmq.XPUB else []  # waits for the subscription
        for start in (0, 1000, 3000):
            header = b"\xf0\x5f\x01" + struct.pack("<QQ", 777 + start, 1) + tag
            sink.send_multipart([*key, header * tagged + COUNT[start : start + 1000].tobytes()])
        samples, places = received(source)
    np.testing.assert_array_equal(samples, np.r_[:2000, 3000:4000])
    assert (source.skipped, places[-1]) == ((1000, 3999) if tagged else (0, 2999))


def test_a_rep_sink_is_asked_for_samples_even_after_it_restarts():
    address, source = "tcp://127.0.0.1:*", None
    for part in np.split(COUNT, 2):
        with zmq.Context() as context, context.socket(zmq.REP) as sink:
            sink.linger, sink.rcvtimeo = 0, 20_000
            sink.bind(address)
            address = sink.last_endpoint.decode()
            source = source or open_stream(address).feed
            assert struct.unpack("<I", sink.recv())[0] >= len(part)
            sink.send(part.tobytes())
            sink.recv()  # and that request is never answered
    source.stop()
    np.testing.assert_array_equal(received(source)[0], COUNT)


@pytest.mark.parametrize("kind", [zmq.PULL, zmq.SUB, zmq.PAIR, None])
def test_what_is_no_zmq_sink_is_not_waited_for(kind, monkeypatch):
    monkeypatch.setattr(zeromq, "HANDSHAKE_S", 0.05)
    mute = socket.create_server(("127.0.0.1", 0))
    with mute, zmq.Context() as context, context.socket(kind or zmq.PAIR) as wrong:
        port = wrong.bind_to_random_port("tcp://127.0.0.1") if kind else mute.getsockname()[1]
        source = open_stream(f"zmq://127.0.0.1:{port}", duration_s=20).feed
        assert not list(source.pieces(10)) and "no ZMQ PUB, PUSH or REP sink" in str(source.error)


def test_a_message_sinks_pdus_are_not_samples():
    pdu = b"\x07\x06\x0a" + struct.pack(">BIB", 10, 4, 1) + bytes(33)
    with pytest.raises(InputError, match="message sink"):
        next(zeromq.sample_blocks((block for block in [Block(pdu)]), 8))


def test_a_tag_retunes_from_its_own_sample():
    tag = struct.pack("<Q", 530) + b"\x02\x00\x07rx_freq\x04" + struct.pack(">d", 868e6) + b"\x01"
    message = b"\xf0\x5f\x01" + struct.pack("<QQ", 500, 1) + tag + COUNT[:100].tobytes()
    source = feed_of(zeromq.sample_blocks((block for block in [Block(message)]), 8))
    wait_for(lambda: source.position == 100)
    first, second, *_ = source.pieces(1000)
    assert first == (0, [COUNT[:30].tobytes()], True, Tags())
    assert (second.first, second.tags) == (30, Tags(centre_hz=868e6))


def test_without_pyzmq_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "zmq", None)
    with pytest.raises(InputError, match="pip install pyzmq"):
        open_stream("zmq://127.0.0.1:1")


def test_a_gnu_radio_flowgraph_is_read_sample_for_sample():
    probe = [SYSTEM_PYTHON, "-c", "import importlib.util as u; exit(not u.find_spec('gnuradio'))"]
    if not SYSTEM_PYTHON.exists() or subprocess.run(probe, check=False).returncode:
        pytest.skip("no GNU Radio")
    with subprocess.Popen([SYSTEM_PYTHON, "-B", "-c", FLOWGRAPH], stdin=-1, stdout=-1, text=True) as graph:
        endpoints = [graph.stdout.readline().strip("\0\n") for _ in range(4)]
        sources = [open_stream(endpoint, rate_hz=1000, duration_s=45).feed for endpoint in endpoints]
        for samples, places in map(received, sources):
            assert len(samples) == 45_000
            np.testing.assert_array_equal(samples, (samples[0].real + places) % 20_000)
