"""GNU Radio's ZMQ PUB and PUSH sinks.

A message is bare samples. A key adds a part before them, and ``pass_tags`` a header with their offset in
the sender's stream, which shows what was lost on the way.
"""

import io
import struct
from collections.abc import Generator
from contextlib import closing
from typing import Any

from rfgrn.data.captures.pmt import read_value
from rfgrn.data.streams.blocks import POLL_S, Block, Blocks
from rfgrn.errors import InputError
from rfgrn.extras import require

_MAGIC = b"\xf0\x5f\x01"
_HEADER = struct.Struct("<3xQQ")  # the first sample's offset, and the number of tags
_MOST_SAMPLES = 2**56  # a century at 20 MS/s, and well within int64
_POLL_MS = round(1000 * POLL_S)
_QUEUED_MESSAGES = 2000  # of up to 64 KiB from GNU Radio


def read_zmq(endpoint: str, sample_bytes: int) -> Blocks:
    """Connect to a sink of either kind, which may start later."""
    require("zmq", "reading it")
    import zmq

    # A sink completes the handshake only with its own counterpart, so the user need not say which it is.
    context = zmq.Context()
    subscriber, puller = context.socket(zmq.SUB), context.socket(zmq.PULL)
    subscriber.subscribe(b"")
    try:
        for socket in (subscriber, puller):
            socket.rcvhwm, socket.ipv6 = _QUEUED_MESSAGES, "[" in endpoint
            socket.connect(endpoint)
    except zmq.ZMQError as error:
        context.destroy(linger=0)
        raise InputError(f"cannot connect ({error.strerror}); check the address") from error
    return sample_blocks(_messages(context, subscriber, puller), sample_bytes)


def _messages(context: Any, subscriber: Any, puller: Any) -> Generator[Block]:
    import zmq

    poller = zmq.Poller()
    for socket in (subscriber, puller):
        poller.register(socket, zmq.POLLIN)
    try:
        while not (ready := poller.poll(_POLL_MS)):
            yield Block(b"")
        socket = ready[0][0]
        (puller if socket is subscriber else subscriber).close(linger=0)
        socket.rcvtimeo = _POLL_MS
        while True:
            try:
                message = socket.recv_multipart()[-1]
            except zmq.Again:
                message = b""
            yield Block(message, live=socket is subscriber)
    finally:
        context.destroy(linger=0)


def sample_blocks(messages: Blocks, sample_bytes: int) -> Blocks:
    """The messages without their tag headers, and with the losses that those show."""
    tagged: bool | None = None  # the first message decides, since samples too may start with the magic
    expected: int | None = None
    with closing(messages):
        for block in messages:
            if tagged is None and block.data:
                tagged = block.data.startswith(_MAGIC)
            if tagged and block.data:
                offset, data = _without_header(block.data)
                lost = 0 if expected is None else max(offset - expected, 0)  # a restarted sender counts anew
                expected = offset + len(data) // sample_bytes
                block = Block(data, block.live, lost)
            yield block


def _without_header(message: bytes) -> tuple[int, bytes]:
    """The offset of a message's samples, and their bytes."""
    file = io.BytesIO(message)
    try:
        if not message.startswith(_MAGIC):
            raise ValueError("no magic number")
        offset, n_tags = _HEADER.unpack(file.read(_HEADER.size))
        if offset > _MOST_SAMPLES:
            raise ValueError("an impossible offset")
        for _ in range(n_tags):
            file.read(8)  # its offset; then its key, value and source
            for _ in range(3):
                read_value(file)
    except (ValueError, struct.error, RecursionError) as error:
        raise InputError(
            "a message has a damaged tag header; check that the sender is GNU Radio's ZMQ sink"
        ) from error
    return offset, file.read()
