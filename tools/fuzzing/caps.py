"""Caps on the running process. Linux only."""

import resource
from pathlib import Path

SPARE_BYTES = 2**30


def memory_bytes(field):
    """A figure of /proc/self/status, such as VmSize."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def cap_memory():
    """Let the process claim only `SPARE_BYTES` more than it has, even of pages that it never touches."""
    resource.setrlimit(resource.RLIMIT_AS, (memory_bytes("VmSize") + SPARE_BYTES, resource.RLIM_INFINITY))
