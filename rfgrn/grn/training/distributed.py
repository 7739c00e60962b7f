"""The processes that `torchrun` started for one training. Without it, a group of one.

Ranks exchange CPU tensors through Gloo, on GPUs too: the networks are small, and under NCCL a rank whose
partner has died waits out the whole timeout.
"""

import atexit
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_address
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from rfgrn.errors import InputError

_LOG = logging.getLogger(__name__)
_PATIENCE = timedelta(days=7)  # one rank's density fits may take hours; a dead rank is noticed at once
_SILENCE = timedelta(minutes=3)
_SIOCGIFADDR = 0x8915  # Linux's request for an interface's address


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place. Every rank must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that reports and writes."""
        return self.rank == 0

    def gathered[T](self, mine: T) -> list[T]:
        """Every rank's value, by rank."""
        everyone: list[Any] = [mine] * self.size
        self._exchange(dist.all_gather_object, everyone, mine)
        return everyone

    def from_leader[T](self, mine: T) -> T:
        """The leader's value."""
        self._exchange(dist.broadcast_object_list, box := [mine])
        return box[0]

    def shared[T, R](self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """``list(work(items))``, with each rank doing the work for its part of the items."""
        parts = self.gathered(list(work(items[self.rank :: self.size])))
        return [parts[index % self.size][index // self.size] for index in range(len(items))]

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one exchange."""
        if self.size > 1:
            joined = torch.cat([tensor.flatten() for tensor in tensors]).cpu() / self.size
            self._exchange(dist.all_reduce, joined)
            means = joined.to(tensors[0].device).split([tensor.numel() for tensor in tensors])
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def follow(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by the leader's."""
        if self.size > 1:
            for tensor, model in zip(tensors, self.from_leader([t.cpu() for t in tensors]), strict=True):
                tensor.copy_(model)

    def _exchange(self, collective: Callable[..., object], *arguments: object) -> None:
        if self.size == 1:
            return
        try:
            collective(*arguments)
        except RuntimeError as error:
            if "gloo" not in str(error):  # its errors have no type of their own
                raise
            raise InputError(
                f"rank {self.rank}: another rank has stopped; mend what that reported, and run this again"
            ) from error


def join_process_group() -> ProcessGroup:
    """This process's group. A machine's GPUs are dealt out to its ranks, as their default ones."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        return ProcessGroup()
    if not dist.is_initialized():
        if gpus := torch.cuda.device_count():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
        store, rank, size = next(dist.rendezvous("env://", timeout=_PATIENCE))
        if sys.platform == "linux" and size > int(os.environ["LOCAL_WORLD_SIZE"]):
            _choose_interface(store, rank, size)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=_PATIENCE)
        atexit.register(dist.destroy_process_group)
        _keep_in_touch()
    return ProcessGroup(dist.get_rank(), dist.get_world_size())


def _keep_in_touch() -> None:
    """End this rank if another falls silent, as a machine does that loses its power or its network.

    The exchanges cannot tell that from long work, so a thread takes a roll call each second, until any rank
    exits. Only the end of the process gets the main thread out of an exchange.
    """
    everyone: Any = dist.new_group(backend="gloo", timeout=_SILENCE)
    exiting = threading.Event()

    def call_roll() -> None:
        n_exiting = torch.zeros(1, device="cpu")
        try:
            while not n_exiting:
                dist.all_reduce(n_exiting.fill_(exiting.wait(1)), group=everyone)
        except RuntimeError as error:
            if "timed out" in str(error).lower():  # a closed connection fails the next exchange too
                _LOG.error("rfgrn: another rank has fallen silent; check its machine, and run this again")
                os._exit(1)

    (thread := threading.Thread(target=call_roll, daemon=True)).start()
    atexit.register(thread.join)
    atexit.register(exiting.set)


def _choose_interface(store: dist.Store, rank: int, size: int) -> None:
    """Gloo listens where the machine's name points, and Debian and Ubuntu point it at loopback.

    Such a machine takes the interface that leads to the leader's address, as the other machines know that.
    """
    store.set(f"rfgrn/leader/{rank}", _outer_address(os.environ["MASTER_ADDR"]))
    if "GLOO_SOCKET_IFNAME" in os.environ or _outer_address(socket.gethostname()):
        return
    if leader := max(store.get(f"rfgrn/leader/{other}").decode() for other in range(size)):
        os.environ["GLOO_SOCKET_IFNAME"] = _interface_towards(leader)


def _outer_address(host: str) -> str:
    """Its IPv4 address, or nothing if it has none that another machine could use."""
    with suppress(OSError):
        if not ip_address(address := socket.gethostbyname(host)).is_loopback:
            return address
    return ""


def _interface_towards(address: str) -> str:
    import fcntl

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((address, 1))  # only looks up the route
        own = socket.inet_aton(probe.getsockname()[0])
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has no address
                if fcntl.ioctl(probe, _SIOCGIFADDR, name.encode().ljust(40, b"\0"))[20:24] == own:
                    return name
    raise InputError(f"no network interface was found that leads to {address}; name it in GLOO_SOCKET_IFNAME")
