"""Feature networks. Model files name one from this table, so a row never changes: add another."""

from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from rfgrn.nets.paper import lenet, paper_cnn
from rfgrn.nets.phasor import N_FEATURES, PhasorNet
from rfgrn.nets.receiver import network as receiver


class Network(NamedTuple):
    """How to build a network for frames of a given length, and the size of its output."""

    build: Callable[[int], nn.Module]
    n_features: int


NETWORKS = {
    "phasor": Network(lambda length: PhasorNet(width=48, depth=2), N_FEATURES),
    "phasor-wide": Network(lambda length: PhasorNet(width=64, depth=4), N_FEATURES),
    "receiver": Network(lambda length: receiver.receiver_net(), receiver.N_FEATURES),
    "paper": Network(paper_cnn, 32),
    "lenet": Network(lenet, 84),
}
