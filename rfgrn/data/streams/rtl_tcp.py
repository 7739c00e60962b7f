"""An rtl_tcp server: a greeting of twelve bytes, then cu8 for ever."""

import socket
import struct

from rfgrn.data.streams.blocks import POLL_S, READ_BYTES, Block, Blocks
from rfgrn.errors import InputError

DEFAULT_PORT = 1234
_GREETING_BYTES = 12
_PATIENCE_S = 5.0
_SET_CENTRE, _SET_RATE = 1, 2


def read_rtl_tcp(host: str, port: int, *, rate_hz: float | None, centre_hz: float | None) -> Blocks:
    """Connect, set whichever of the rate and the centre is given, and read."""
    commands = _command(_SET_RATE, rate_hz, "rate") + _command(_SET_CENTRE, centre_hz, "centre")
    try:
        connection = socket.create_connection((host, port), _PATIENCE_S)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot connect ({error}); start rtl_tcp, and check the host and port") from error
    try:
        expect_greeting(connection)
        connection.sendall(commands)
    except BaseException:
        connection.close()
        raise
    return _blocks(connection)


def doubts(rate_hz: float | None) -> tuple[str, ...]:
    """A warning for a rate that an RTL2832U lacks. Servers for other receivers may have it."""
    if rate_hz is None or 225_000 < rate_hz <= 300_000 or 900_000 < rate_hz <= 3_200_000:
        return ()
    return (
        "an RTL-SDR ignores this rate without a word, which would make times and frequencies wrong; "
        "it takes 226k to 300k and 901k to 3.2M",
    )


def _command(code: int, value_hz: float | None, name: str) -> bytes:
    if value_hz is None:
        return b""
    if not 0 <= round(value_hz) < 2**32:
        raise InputError(f"rtl_tcp cannot be sent a {name} of {value_hz:g} Hz; give one from 0 to 4.29G")
    return struct.pack(">BI", code, round(value_hz))


def expect_greeting(connection: socket.socket) -> None:
    """Take the greeting off a new connection."""
    try:
        greeting = b"".join(connection.recv(1) for _ in range(_GREETING_BYTES))
    except (TimeoutError, ConnectionError) as error:
        raise InputError("the server says nothing; check the port, and close its other client") from error
    if not greeting.startswith(b"RTL0") or len(greeting) < _GREETING_BYTES:
        raise InputError("the server does not greet as rtl_tcp does; check the host and port")


def _blocks(connection: socket.socket) -> Blocks:
    with connection:
        connection.settimeout(POLL_S)
        while True:
            try:
                if not (data := connection.recv(READ_BYTES)):
                    return
            except TimeoutError:
                data = b""
            yield Block(data, live=True)
