"""An rtl_tcp server: a greeting of twelve bytes, then samples for ever.

The server confirms no command, and streams at its old tuning until it has obeyed. So the first samples are
discarded, the rate is checked against the clock, and the centre against the tuner that the greeting names.
"""

import socket
import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import accumulate, chain
from select import select
from typing import NamedTuple

from rfgrn.data.captures.quantities import format_hz
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat
from rfgrn.data.streams.feed import POLL_S, READ_BYTES, Block, Blocks
from rfgrn.errors import InputError

DEFAULT_PORT = 1234
ANY_CENTRE = "/any-centre"  # ends the address of a receiver that reaches further than its tuner
_SETTLE_S = 0.3  # for a command to arrive and the tuner to lock
_LOOKS_S = (1.0, 2.0, 3.0, 4.0)  # when the pace is compared with the rate, until they agree

_GREETING = struct.Struct(">4sII")  # the magic, the tuner and its number of gains
_RSP_GREETING = struct.Struct(">4s16xI21x")  # what `rsp_tcp -E` adds: a magic and the sample format
_RSP_FORMATS = {1: "cu8", 2: "cs16"}
_SET_CENTRE, _SET_RATE = 1, 2
_PATIENCE_S, _LONGEST_SILENCE_S = 5.0, 30.0
_BUFFER_BYTES = 1 << 18  # librtlsdr hands over this much at a time, so one buffer may span the retuning
_QUEUED_BYTES = 500 * _BUFFER_BYTES  # rtl_tcp keeps this much for a slow network, and then drops the oldest
_MOST_HELD_BYTES = 1 << 26  # while the pace is timed; no receiver sends so much in a second
_PACE_TOLERANCE = 0.02  # under the 2.4% between 2M and 2.048M, the closest rates in common use
_CLOCK_TOLERANCE = 0.001  # ten times the error of a cheap crystal


class Receiver(NamedTuple):
    """What a receiver can be set to, as spans in Hz."""

    name: str
    centres_hz: Sequence[tuple[float, float]]
    rates_hz: Sequence[tuple[float, float]] = ((225_001, 300_000), (900_001, 3_200_000))


_TUNERS = {
    1: Receiver("E4000", [(52e6, 1100e6), (1250e6, 2200e6)]),
    2: Receiver("FC0012", [(22e6, 948.6e6)]),
    3: Receiver("FC0013", [(22e6, 1100e6)]),
    4: Receiver("FC2580", [(146e6, 308e6), (438e6, 924e6)]),
    5: Receiver("R820T", [(24e6, 1766e6)]),
    6: Receiver("R828D", [(24e6, 1766e6)]),
}
_RSP = Receiver("SDRplay RSP", [(1e3, 2e9)], [(31_250, 10e6)])
_RSP_AS_TUNER = (5, 28)  # rsp_tcp poses as an R820T, with one gain fewer than that has
_UNKNOWN = Receiver("unknown tuner", [(0, 2**32)], [(0, 20e6)])


class Tuned(NamedTuple):
    """A server's samples from after it has obeyed. `sample_format` is None unless it states one."""

    blocks: Blocks
    sample_format: SampleFormat | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


class Arrival(NamedTuple):
    """One read, which is empty after a silence. It `waited` if everything earlier had been read."""

    time_s: float
    data: bytes
    waited: bool = True


def read_rtl_tcp(
    host: str,
    port: int,
    sample_format: SampleFormat,
    *,
    rate_hz: float | None,
    centre_hz: float | None,
    any_centre: bool = False,
) -> Tuned:
    """Connect, set whichever of the rate and the centre is given, and see that the server follows."""
    commands = _command(_SET_RATE, rate_hz, "rate") + _command(_SET_CENTRE, centre_hz, "centre")
    try:
        connection = socket.create_connection((host, port), _PATIENCE_S)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot connect ({error}); start rtl_tcp, and check the host and port") from error
    with ExitStack() as on_failure:
        on_failure.enter_context(connection)
        receiver = expect_greeting(connection)
        with suppress(ConnectionError):  # reading will show that it has gone
            connection.sendall(commands)
        stated, head = _rsp_greeting(connection)
        receiver, sample_bytes = _RSP if stated else receiver, (stated or sample_format).sample_bytes
        if centre_hz is not None and not any_centre:
            _check_centre(receiver, centre_hz)
        arrivals: Iterator[Arrival] = chain([Arrival(time.monotonic(), head)], _arrivals(connection))
        if commands:
            fastest_hz = max(receiver.rates_hz[-1][1], rate_hz or 0)
            arrivals = after_retuning(arrivals, sample_bytes, fastest_hz)
        held, pace_hz = timed(arrivals, sample_bytes, rate_hz) if rate_hz else ([], None)
        warnings = _check_rate(receiver, rate_hz, pace_hz) if rate_hz else ()
        blocks = with_losses(chain(held, arrivals), sample_bytes, rate_hz)
        notes = () if centre_hz is None else ("the centre is the one asked for; rtl_tcp cannot confirm it",)
        return Tuned(_closing(blocks, on_failure.pop_all()), stated, warnings, notes)


def _command(code: int, value_hz: float | None, name: str) -> bytes:
    if value_hz is None:
        return b""
    if not 0 <= round(value_hz) < 2**32:
        raise InputError(f"rtl_tcp cannot be sent a {name} of {value_hz:g} Hz; give one from 0 to 4.29G")
    return struct.pack(">BI", code, round(value_hz))


def expect_greeting(connection: socket.socket) -> Receiver:
    """Take the greeting off a new connection."""
    greeting = _next_bytes(connection, _GREETING.size, "check the port, and close its other client")
    if greeting.startswith(b"SDRA"):
        raise InputError("the server speaks SDRangel's own protocol; set its Remote TCP Sink to RTL0")
    if not greeting.startswith(b"RTL0") or len(greeting) < _GREETING.size:
        raise InputError("the server does not greet as rtl_tcp does; check the host and port")
    _, tuner, n_gains = _GREETING.unpack(greeting)
    return _RSP if (tuner, n_gains) == _RSP_AS_TUNER else _TUNERS.get(tuner, _UNKNOWN)


def _rsp_greeting(connection: socket.socket) -> tuple[SampleFormat | None, bytes]:
    """The format that `rsp_tcp -E` states next, or else the first bytes of the samples."""
    head = _next_bytes(connection, _RSP_GREETING.size, "check that its receiver is plugged in")
    if not head.startswith(b"RSP0"):
        return None, head
    if len(head) < _RSP_GREETING.size or (code := _RSP_GREETING.unpack(head)[1]) not in _RSP_FORMATS:
        raise InputError("rsp_tcp states an unknown sample format; start it without -E")
    return FORMATS[_RSP_FORMATS[code]], b""


def _next_bytes(connection: socket.socket, count: int, remedy: str) -> bytes:
    """Fewer than `count` only if the server has ended."""
    data = b""
    while len(data) < count and (more := _received(connection, count - len(data))) is not None:
        if not more:
            raise InputError(f"the server sends nothing; {remedy}")
        data += more
    return data


def _received(connection: socket.socket, most: int = READ_BYTES) -> bytes | None:
    """Empty after a silence, and None at the end. rtl_tcp's way to end is a reset."""
    try:
        return connection.recv(most) or None
    except TimeoutError:
        return b""
    except ConnectionResetError, ConnectionAbortedError:
        return None


def _arrivals(connection: socket.socket) -> Iterator[Arrival]:
    connection.settimeout(POLL_S)
    heard_s = time.monotonic()
    while True:
        waited = not select([connection], [], [], 0)[0]
        if (data := _received(connection)) is None:
            return
        now = time.monotonic()
        if data:
            heard_s = now
        elif now - heard_s > _LONGEST_SILENCE_S:  # a broken link never says so, and a receiver never pauses
            raise TimeoutError(f"nothing came for {_LONGEST_SILENCE_S:g} s")
        yield Arrival(now, data, waited)


def after_retuning(arrivals: Iterator[Arrival], sample_bytes: int, fastest_hz: float) -> Iterator[Arrival]:
    """Leave out, in whole samples, what may be from before the commands: `_SETTLE_S`, and a buffer more.

    Old samples may be queued, so that time is over only once a read has had to wait, or more has been read
    than a receiver makes in it at its `fastest_hz`.
    """
    start_s, n_read = None, 0
    stale = round(_SETTLE_S * fastest_hz) * sample_bytes + _BUFFER_BYTES
    for arrival in arrivals:
        if start_s is None and arrival.data:
            start_s = arrival.time_s
        if start_s is not None and arrival.waited and arrival.time_s - start_s >= _SETTLE_S:
            stale = min(stale, n_read + -n_read % sample_bytes + _BUFFER_BYTES)
        n_read += len(arrival.data)
        if n_read > stale:
            yield arrival._replace(data=arrival.data[stale - n_read :])
            yield from arrivals
            return
        yield arrival._replace(data=b"")


def timed(
    arrivals: Iterator[Arrival], sample_bytes: int, rate_hz: float
) -> tuple[list[Arrival], float | None]:
    """The first arrivals, and their samples a second; None if they are too few or too sudden to tell."""
    held, size, looks_s = list[Arrival](), 0, list(_LOOKS_S)
    for arrival in arrivals:
        if arrival.data:
            held.append(arrival)
            size += len(arrival.data)
        if held and arrival.time_s - held[0].time_s >= looks_s[0]:
            del looks_s[0]
            pace_hz = _pace_hz(held, sample_bytes, rate_hz)
            if not looks_s or (pace_hz and abs(pace_hz / rate_hz - 1) < _PACE_TOLERANCE / 2):
                break
        if size > _MOST_HELD_BYTES:
            break
    return held, _pace_hz(held, sample_bytes, rate_hz)


def _pace_hz(held: list[Arrival], sample_bytes: int, rate_hz: float) -> float | None:
    """Between the least delayed arrivals of the first and the last third. Buffers and links only delay."""
    if not held or (third_s := (held[-1].time_s - held[0].time_s) / 3) < _LOOKS_S[0] / 4:
        return None
    counts = accumulate(len(arrival.data) / sample_bytes for arrival in held)
    points = [(arrival.time_s - held[0].time_s, count) for arrival, count in zip(held, counts, strict=True)]
    (early_s, early), (late_s, late) = (
        min(part, key=lambda point: point[0] - point[1] / rate_hz)
        for part in ([p for p in points if p[0] <= third_s], [p for p in points if p[0] >= 2 * third_s])
    )
    return (late - early) / (late_s - early_s)


def _check_rate(receiver: Receiver, rate_hz: float, pace_hz: float | None) -> tuple[str, ...]:
    """The pace decides, since other receivers pose as an RTL-SDR. Without one there is a warning."""
    if pace_hz and abs(pace_hz / rate_hz - 1) < _PACE_TOLERANCE:
        return ()
    asked = format_hz(rate_hz, "S/s")
    if not _within(receiver.rates_hz, rate_hz):
        raise InputError(
            f"the server does not take a rate of {asked}; give {_listed(receiver.rates_hz, 'S/s')}"
        )
    if pace_hz is None:
        return (f"the samples could not be timed, so the server may have ignored the rate of {asked}",)
    cause = "the network is too slow" if pace_hz < rate_hz else "its samples are wider than --format says"
    raise InputError(
        f"the server delivers about {format_hz(pace_hz, 'S/s', 3)}, so it ignores the rate of {asked} or "
        f"{cause}; give the rate that it runs at, or one that it can deliver"
    )


def _check_centre(receiver: Receiver, centre_hz: float) -> None:
    if not _within(receiver.centres_hz, centre_hz):
        raise InputError(
            f"the server's {receiver.name} cannot be tuned to a centre of {format_hz(centre_hz)}; give "
            f"{_listed(receiver.centres_hz, 'Hz')}, or end the address with {ANY_CENTRE} if the receiver "
            "reaches further, as with direct sampling"
        )


def _within(spans_hz: Iterable[tuple[float, float]], hz: float) -> bool:
    return any(low <= hz <= high for low, high in spans_hz)


def _listed(spans_hz: Iterable[tuple[float, float]], unit: str) -> str:
    return " or ".join(f"{format_hz(low, unit)} to {format_hz(high, unit)}" for low, high in spans_hz)


def with_losses(arrivals: Iterable[Arrival], sample_bytes: int, rate_hz: float | None) -> Iterator[Block]:
    """Blocks that count what the server must have dropped: the buffers that are overdue beyond its queue."""
    bytes_a_second = (rate_hz or 0) * sample_bytes * (1 - _CLOCK_TOLERANCE)
    overdue, last_s = 0.0, None
    for time_s, data, _ in arrivals:
        overdue += 0 if last_s is None else (time_s - last_s) * bytes_a_second
        overdue, last_s = max(overdue - len(data), 0), time_s
        lost = int(max(overdue - _QUEUED_BYTES, 0) // _BUFFER_BYTES) * _BUFFER_BYTES if data else 0
        overdue -= lost
        yield Block(data, live=True, lost=lost // sample_bytes)


def _closing(blocks: Iterator[Block], connection: ExitStack) -> Blocks:
    with connection:
        yield from blocks
