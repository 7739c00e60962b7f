"""GNU Radio's ZMQ PUB, PUSH and REP sinks.

A message is bare samples. A key adds a part before them, and ``pass_tags`` a header with their tags and their
offset in the sender's stream, which shows what was lost on the way.
"""

import io
import struct
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from rfgrn.data.captures.formats.gnuradio import read_value
from rfgrn.data.captures.quantities import MAX_HZ
from rfgrn.data.streams.feed import POLL_S, Block, Blocks, Tags
from rfgrn.errors import InputError, require

HANDSHAKE_S = 3.0  # after which whatever has accepted the connection counts as no sink

_MAGIC = b"\xf0\x5f\x01"
_HEADER = struct.Struct("<3xQQ")  # the first sample's offset, and the number of tags
_TUNING_TAGS = {"rx_rate": "rate_hz", "rx_freq": "centre_hz"}
_PMT_PAIR = b"\x07"
_MOST_SAMPLES = 2**56  # a century at 20 MS/s, and well within int64
_POLL_MS = round(1000 * POLL_S)
_QUEUED_MESSAGES = 2000  # of up to 64 KiB from GNU Radio
_REQUEST = struct.pack("<I", 1 << 20)  # the most items that a REP sink may answer with


def read_zmq(endpoint: str, sample_bytes: int) -> Blocks:
    """Connect to a sink of any kind, which may start later."""
    require("zmq", "reading it")
    import zmq

    # A sink completes the handshake only with its own counterpart, so the user need not say which it is.
    context = zmq.Context()
    subscriber, puller, requester = map(context.socket, (zmq.SUB, zmq.PULL, zmq.REQ))
    subscriber.subscribe(b"")
    requester.req_relaxed = True  # a sink that restarts never answers the last request
    sockets = {}
    try:
        for socket in (subscriber, puller, requester):
            socket.rcvhwm, socket.rcvtimeo, socket.ipv6 = _QUEUED_MESSAGES, _POLL_MS, "[" in endpoint
            sockets[socket.get_monitor_socket(zmq.EVENT_CONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED)] = socket
            socket.connect(endpoint)
    except zmq.ZMQError as error:
        context.destroy(linger=0)
        raise InputError(f"cannot connect ({error.strerror}); check the address") from error
    return sample_blocks(_messages(context, sockets), sample_bytes)


def _messages(context: Any, sockets: dict[Any, Any]) -> Blocks:
    """`sockets` are keyed by their monitors."""
    import zmq

    try:
        monitor = yield from _first_handshake(list(sockets))
        socket = sockets.pop(monitor)
        for other in sockets.values():
            other.disable_monitor()
            other.close(linger=0)
        asks, is_due = socket.type == zmq.REQ, True
        while True:
            if asks and is_due:
                socket.send(_REQUEST)
            try:
                message, is_due = socket.recv_multipart()[-1], True
            except zmq.Again:
                message, is_due = b"", zmq.EVENT_HANDSHAKE_SUCCEEDED in _events(monitor)
            yield Block(message, live=socket.type == zmq.SUB)
    finally:
        context.destroy(linger=0)


def _first_handshake(monitors: list[Any]) -> Generator[Block, None, Any]:
    """Empty blocks until the sink accepts one of the sockets. Returns that one's monitor."""
    import zmq

    connected_s = None
    while True:
        is_late = connected_s is not None and time.monotonic() - connected_s > HANDSHAKE_S
        for monitor in zmq.select(monitors, [], [], POLL_S)[0]:
            if zmq.EVENT_HANDSHAKE_SUCCEEDED in _events(monitor):
                return monitor
            connected_s = connected_s or time.monotonic()
        if is_late:
            raise InputError(
                "what listens there is no ZMQ PUB, PUSH or REP sink; check the sender and the port"
            )
        yield Block(b"")


def _events(monitor: Any) -> list[int]:
    from zmq.utils.monitor import parse_monitor_message

    events = []
    while monitor.poll(0):
        events.append(parse_monitor_message(monitor.recv_multipart())["event"])
    return events


def sample_blocks(messages: Blocks, sample_bytes: int) -> Blocks:
    """The messages without their tag headers, and with the losses and the tuning that those show."""
    tagged: bool | None = None  # the first message decides, since samples too may start with the magic
    expected: int | None = None
    tags = Tags()
    with closing(messages):
        for block in messages:
            if tagged is None and block.data:
                _refuse_pdu(block.data)
                tagged = block.data.startswith(_MAGIC)
            if not (tagged and block.data):
                yield block
                continue
            offset, changes, data = _without_header(block.data)
            lost = 0 if expected is None else max(offset - expected, 0)  # a restarted sender counts anew
            expected, start = offset + len(data) // sample_bytes, 0
            for sample, name, value_hz in changes:
                stop = max((sample - offset) * sample_bytes, start)
                yield Block(data[start:stop], block.live, lost, tags)
                start, lost, tags = stop, 0, tags._replace(**{name: value_hz})
            yield Block(data[start:], block.live, lost, tags)


def _refuse_pdu(message: bytes) -> None:
    """A message sink sends serialised pairs of metadata and a vector, which would pass for samples."""
    file = io.BytesIO(message)
    try:
        is_pdu = message.startswith(_PMT_PAIR) and isinstance(read_value(file)[1], bytes) and not file.read(1)
    except ValueError, struct.error, RecursionError:
        return
    if is_pdu:
        raise InputError("the sender is a ZMQ message sink; use the stream sink of the same kind")


def _without_header(message: bytes) -> tuple[int, list[tuple[int, str, float]], bytes]:
    """The offset of a message's samples, each sample at which a field of `Tags` is set, and their bytes."""
    file = io.BytesIO(message)
    try:
        if not message.startswith(_MAGIC):
            raise ValueError("no magic number")
        offset, n_tags = _HEADER.unpack(file.read(_HEADER.size))
        if offset > _MOST_SAMPLES:
            raise ValueError("an impossible offset")
        changes = sorted(_tuning_tags(file, n_tags), key=lambda change: change[0])
    except (ValueError, struct.error, RecursionError) as error:
        raise InputError(
            "a message has a damaged tag header; check that the sender is GNU Radio's ZMQ sink"
        ) from error
    return offset, changes, file.read()


def _tuning_tags(file: io.BytesIO, n_tags: int) -> Iterator[tuple[int, str, float]]:
    for _ in range(n_tags):
        (sample,) = struct.unpack("<Q", file.read(8))
        key, value, _source = (read_value(file) for _ in range(3))
        if key in _TUNING_TAGS and isinstance(value, int | float) and abs(value) <= MAX_HZ:
            yield sample, _TUNING_TAGS[key], float(value)
