"""Standard input, or any binary file object."""

import sys
from contextlib import suppress
from typing import BinaryIO

from rfgrn.data.streams.feed import READ_BYTES, Block, Blocks
from rfgrn.errors import InputError


def read_stdin(skip_bytes: int) -> Blocks:
    """Standard input, unbuffered: a thread that waits inside its buffer would stop Python from exiting."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in; try `rtl_sdr - | rfgrn score -`")
    descriptor = sys.stdin.fileno()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # not a pipe, or past the user's quota
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, READ_BYTES)  # the usual 64 KiB last only 13 ms
    return read_file(open(descriptor, "rb", buffering=0, closefd=False), skip_bytes)


def read_file(file: BinaryIO, skip_bytes: int) -> Blocks:
    """Whatever has arrived at each read, from `skip_bytes` to the end of `file`, which stays open."""
    read = getattr(file, "read1", file.read)
    while data := read(READ_BYTES):
        yield Block(data[skip_bytes:])
        skip_bytes = max(skip_bytes - len(data), 0)
