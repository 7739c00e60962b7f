"""Timing is tested on scripted arrivals, and the protocol on a server on loopback."""

import socket
import struct
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from rfgrn.data.streams import feed, rtl_tcp
from rfgrn.data.streams.open import open_stream
from rfgrn.data.streams.rtl_tcp import Arrival
from rfgrn.errors import InputError

BUFFER = 1 << 18
SAMPLES = bytes(range(200))
OLD = b"\xff" * 300_000


def greeting(tuner=5, n_gains=29):
    return b"RTL0" + struct.pack(">II", tuner, n_gains)


def rsp_greeting(sample_format):
    return greeting(5, 28) + b"RSP0" + struct.pack(">5I", 1, 0, 0, 255, sample_format) + bytes(21)


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(feed, "STEP_S", 0.02)


@contextmanager
def server(hello, samples=SAMPLES, n_command_bytes=0, reset=None):
    """Yields its address and the commands that it gets. It ends with a reset once `reset` is set."""
    commands = bytearray()

    def serve():
        with listener.accept()[0] as connection, suppress(ConnectionError):
            for byte in hello:
                connection.send(bytes([byte]))
            while len(commands) < n_command_bytes:
                commands.extend(connection.recv(1))
            connection.sendall(samples)
            if reset and reset.wait(20):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"rtl_tcp://127.0.0.1:{listener.getsockname()[1]}", commands


def everything(stream):
    return b"".join(b"".join(piece.blocks) for piece in stream.feed.pieces(1 << 24))


def paced(rate_hz, seconds, *, stall_s=(0, 0), seed=0):
    """A receiver's buffers, over a link that delays each and delivers nothing during a stall."""
    times = np.arange(0, seconds, BUFFER / 2 / rate_hz)
    times += np.random.default_rng(seed).exponential(0.01, len(times))
    times[(stall_s[0] < times) & (times < stall_s[1])] = stall_s[1]
    data = bytes(BUFFER)
    return iter([Arrival(time_s, data) for time_s in np.maximum.accumulate(times)])


def test_the_server_is_tuned_and_what_it_sent_before_is_left_out():
    with server(greeting(), OLD + bytes(3_000_000) + SAMPLES, 10) as (address, commands):
        stream = open_stream(address, rate_hz=2.4e6, centre_hz=433.92e6)
        data = everything(stream)
    assert commands.hex() == "0200249f00" + "0119dd1800"
    assert data.endswith(SAMPLES) and b"\xff" not in data


def test_without_commands_nothing_is_left_out_and_a_reset_is_the_end():
    reset = threading.Event()
    with server(greeting(), reset=reset) as (address, _):
        stream = open_stream(address)
        pieces = stream.feed.pieces(1000)
        data = b""
        while len(data) < len(SAMPLES):
            data += b"".join(next(pieces).blocks)
        reset.set()
        list(pieces)
    assert (data, stream.sample_rate_hz, stream.feed.error) == (SAMPLES, None, None)


@pytest.mark.parametrize(("code", "name"), [(1, "cu8"), (2, "cs16")])
def test_rsp_tcps_longer_greeting_gives_the_format_and_is_no_samples(code, name):
    with server(rsp_greeting(code)) as (address, _):
        stream = open_stream(address)
        assert (everything(stream), stream.sample_format.name, stream.assumed) == (SAMPLES, name, False)


@pytest.mark.parametrize(
    ("hello", "centre_hz", "ending", "is_reached"),
    [
        (greeting(), 2.44e9, "", False),
        (greeting(), 7e6, "", False),
        (greeting(), 7e6, "/any-centre", True),
        (greeting(1, 14), 1.2e9, "", False),
        (greeting(1, 14), 2.1e9, "", True),
        (greeting(5, 28), 7e6, "", True),
        (rsp_greeting(1), 2.44e9, "", False),
    ],
)
def test_a_centre_beyond_the_tuner_is_refused(hello, centre_hz, ending, is_reached):
    with server(hello, n_command_bytes=5) as (address, _):
        if is_reached:
            assert open_stream(address + ending, centre_hz=centre_hz).centre_hz == centre_hz
        else:
            with pytest.raises(InputError, match="cannot be tuned"):
                open_stream(address, centre_hz=centre_hz)


@pytest.mark.parametrize(
    ("asked_hz", "pace_hz", "cause"),
    [
        (500e3, None, "does not take a rate of 500 kS/s"),
        (500e3, 2.048e6, "does not take a rate of 500 kS/s"),
        (2e6, 2.048e6, "about 2.05 MS/s, so it ignores"),
        (2.4e6, 1.5e6, "network is too slow"),
        (10e6, 10e6, None),
    ],
)
def test_a_rate_that_the_server_does_not_follow_is_refused(asked_hz, pace_hz, cause, monkeypatch):
    monkeypatch.setattr(rtl_tcp, "_arrivals", lambda _: paced(pace_hz, 6) if pace_hz else iter([]))
    monkeypatch.setattr(rtl_tcp, "after_retuning", lambda arrivals, *_: next(arrivals) and arrivals)
    with server(greeting(), n_command_bytes=5) as (address, _):
        if cause:
            with pytest.raises(InputError, match=cause):
                open_stream(address, rate_hz=asked_hz)
        else:
            assert not open_stream(address, rate_hz=asked_hz, duration_s=0.1).warnings


@pytest.mark.parametrize("rate_hz", [226e3, 1.024e6, 3.2e6])
@pytest.mark.parametrize("stall_s", [(0, 0), (0, 0.6), (0.5, 1.2), (1.5, 2.5)])
def test_the_pace_is_measured_through_jitter_and_stalls(rate_hz, stall_s):
    for seed in range(10):
        pace_hz = rtl_tcp.timed(paced(rate_hz, 6, stall_s=stall_s, seed=seed), 2, rate_hz)[1]
        assert pace_hz == pytest.approx(rate_hz, rel=0.02)


def test_old_samples_are_left_out_even_if_they_are_read_late():
    """The reader stalls after its first read, and then finds old samples queued."""
    arrivals = [
        Arrival(0, OLD[:45]),
        *[Arrival(2, OLD, waited=False)] * 3,
        Arrival(2.1, OLD[: BUFFER - 4]),
        Arrival(2.2, bytes(7) + SAMPLES),
    ]
    kept = rtl_tcp.after_retuning(iter(arrivals), 4, 3.2e6)
    assert b"".join(arrival.data for arrival in kept) == SAMPLES


@pytest.mark.parametrize(("link_hz", "lost"), [(2.4e6, 0), (1.2e6, 100 * 1.2e6 - 500 * BUFFER / 2)])
def test_what_overflows_the_servers_queue_is_counted(link_hz, lost):
    blocks = rtl_tcp.with_losses(paced(link_hz, 100, stall_s=(10, 20)), 2, 2.4e6)
    assert sum(block.lost for block in blocks) == pytest.approx(lost, rel=0.02)


@pytest.mark.parametrize(("hello", "cause"), [(b"SSH-2.0-mock", "does not greet"), (b"SDRA", "to RTL0")])
def test_what_is_not_rtl_tcp_is_refused(hello, cause):
    with server(hello, b"") as (address, _), pytest.raises(InputError, match=cause):
        open_stream(address)


def test_a_port_where_nothing_listens_is_refused():
    with socket.socket() as deaf, pytest.raises(InputError, match="start rtl_tcp"):
        deaf.bind(("127.0.0.1", 0))
        open_stream(f"rtl_tcp://127.0.0.1:{deaf.getsockname()[1]}")
