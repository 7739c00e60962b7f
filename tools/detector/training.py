"""Fitting the detector's two networks with torch."""

from collections import deque
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from rfgrn.checkpoint import under, within
from rfgrn.grn.training.optimiser import Optimiser
from rfgrn.radio.detection.association import KINDS, N_ERRORS, PART, TRANSMISSION
from rfgrn.radio.detection.candidates import Outputs
from rfgrn.radio.detection.networks import CONVOLUTIONS, POOLING, ROUNDS, associate, propose
from rfgrn.radio.detection.waterfall import CELL, N_FEATURES
from tools.detector.tiles import N_TARGETS

_CHANNELS = (24, 40, 64, 64)
_TILES = {"narrow": 6, "short": 5, "square": 7}  # in a step
_STATE, _EDGE = 128, 64  # features of a candidate and of a pair
_CANDIDATES = 700  # in a step
_JITTER = 0.08  # noise on the second network's features, so that it leans on no exact value
_STEPS_A_CHECKPOINT = 250


class Layers(nn.Module):
    """Named matrices with biases, as `networks` takes them. `shapes` has the inputs and outputs of each."""

    def __init__(self, shapes, outputs):
        super().__init__()
        self.names = [*(name for name in shapes if name not in outputs), *outputs]
        self.body = nn.ModuleList(nn.Linear(*shapes[name]) for name in self.names[: -len(outputs)])
        self.head = nn.ModuleList(nn.Linear(*shapes[name]) for name in outputs)

    def weights(self):
        layers = dict(zip(self.names, [*self.body, *self.head], strict=True))
        biases = {f"{name}.bias": layer.bias for name, layer in layers.items()}
        return {name: layer.weight for name, layer in layers.items()} | biases


def fit(name, layers, loss_of, steps, rate, checkpoint, progress):
    """Muon, with a rate that warms up, holds and then falls to zero. Returns the weights as arrays."""
    optimiser, first, recent = Optimiser("muon", layers.body, layers.head), 0, deque(maxlen=300)
    if saved := checkpoint.load(name):
        layers.load_state_dict(within("layers", saved))
        for key, moment in within("moments", saved).items():
            optimiser.moments[key].copy_(moment)
        first = int(saved["step"])
    for step in range(first, steps):
        layers.zero_grad()
        torch.manual_seed(step)
        loss = loss_of(layers.weights(), np.random.default_rng(step))
        loss.backward()
        nn.utils.clip_grad_norm_(layers.parameters(), 5)
        optimiser.step(rate * min((step + 1) / 100, 1, (steps - step) / (0.7 * steps)))
        recent.append(loss.detach())
        if (step + 1) % _STEPS_A_CHECKPOINT == 0 or step + 1 == steps:
            state = under("layers", layers.state_dict()) | under("moments", optimiser.moments)
            checkpoint.save(name, state | {"step": torch.tensor(step + 1)})
            progress(name, step + 1, steps, f"loss {torch.stack(list(recent)).mean():.4f}")
    return {key: weight.detach().numpy().copy() for key, weight in layers.weights().items()}


def proposal_layers():
    first = _CHANNELS[0]
    shapes = {
        "pixels": (N_FEATURES, 48),
        "cells": (48, first),
        "head": (first, 32),
        "boxes": (32, len(Outputs._fields)),
    }
    for depth, (channels, (down, up)) in enumerate(zip(_CHANNELS, CONVOLUTIONS, strict=True)):
        names = [
            *(f"down{depth}.{index}" for index in range(down)),
            *(f"up{depth}.{index}" for index in range(up)),
        ]
        shapes |= dict.fromkeys(names, (9 * channels, channels))
    for depth, (rows, columns) in enumerate(POOLING):
        shapes[f"pool{depth}"] = (rows * columns * _CHANNELS[depth], _CHANNELS[depth + 1])
        shapes[f"spread{depth}"] = shapes[f"pool{depth}"][::-1]
    return Layers(shapes, ["boxes"])


def convolve(x, kernel, bias):
    """`networks.convolve` for a batch of tensors."""
    kernel = kernel.reshape(len(kernel), 3, 3, -1).permute(0, 3, 1, 2)
    return F.conv2d(x.permute(0, 3, 1, 2), kernel, bias, padding=1).permute(0, 2, 3, 1)


@cache
def _flip(time, frequency):
    """The order and signs of a cell's features and targets once it is flipped."""
    order, signs = np.arange(N_FEATURES + N_TARGETS), torch.ones(N_FEATURES + N_TARGETS)
    pixels = order[: 2 * CELL * CELL].reshape(2, CELL, CELL)
    if time:
        pixels[:] = pixels[:, ::-1].copy()
        order[[N_FEATURES + 3, N_FEATURES + 4]] = N_FEATURES + 4, N_FEATURES + 3
    if frequency:
        pixels[:] = pixels[:, :, ::-1].copy()
        signs[N_FEATURES + 1] = -1
    return torch.from_numpy(order), signs


def flipped(tiles, time, frequency):
    """Tiles as they would be with time reversed, or with I and Q swapped."""
    order, signs = _flip(time, frequency)
    return tiles.flip([1] * time + [2] * frequency)[..., order] * signs


def _tiles(shards, name, rng):
    """Random tiles of one shape, flipped at random."""
    picks = [shards[index][name] for index in rng.integers(len(shards), size=_TILES[name])]
    tiles = torch.stack([each[rng.integers(len(each))] for each in picks])
    return flipped(tiles, *rng.integers(2, size=2).tolist())


def proposal_loss(shards, weights, rng):
    """Cross-entropy of the score and of the gaps, and the absolute error of the box."""
    total = 0
    for name in _TILES:
        tiles = _tiles(shards, name, rng)
        said = propose(weights, tiles[..., :N_FEATURES], convolve).flatten(0, 2)
        wanted = tiles[..., N_FEATURES:].flatten(0, 2)
        share = 0.5 if name == "narrow" else 1  # a third of those cells hold a signal
        total += share * F.binary_cross_entropy_with_logits(
            said[:, 0], wanted[:, 0], wanted[:, 6], reduction="sum"
        )
        errors = F.smooth_l1_loss(said[:, 1:5], wanted[:, 1:5], reduction="none", beta=0.03)
        across = errors[:, 0] * 1.5 * torch.exp(-0.6 * wanted[:, 2]) + 1.5 * errors[:, 1]
        gaps = F.binary_cross_entropy_with_logits(said[:, 5], wanted[:, 5], reduction="none")
        total += share * wanted[:, 7] @ (across + errors[:, 2:].sum(1) + 0.2 * gaps)
    return total / 1000


def association_layers(graphs):
    shapes = {
        "nodes.0": (graphs.arrays["nodes"].shape[-1], 2 * _STATE),
        "nodes.1": (2 * _STATE, _STATE),
        "pairs.0": (graphs.arrays["pairs"].shape[-1], _EDGE),
        "kinds": (_STATE, len(KINDS) + N_ERRORS),
        "links": (_EDGE, 1),
    }
    for index in range(ROUNDS):
        shapes |= dict.fromkeys([f"own.{index}", f"other.{index}"], (_STATE, _EDGE))
        shapes |= {f"edges.{index}": (_EDGE, _EDGE), f"heard.{index}": (_STATE + 2 * _EDGE, _STATE)}
        shapes[f"update.{index}"] = (_STATE, _STATE)
    return Layers(shapes, ["kinds", "links"])


class Graphs:
    """The shards' scenes end to end. A crowded one is drawn less often, or it would drown lone signals."""

    def __init__(self, shards):
        self.arrays = {name: torch.cat([shard[name] for shard in shards]) for name in shards[0]}
        self._sizes = self.arrays.pop("sizes").numpy()
        self._firsts = np.cumsum(self._sizes) - self._sizes
        self._chances = np.minimum(20 / self._sizes, 1) ** 0.6
        self._chances /= self._chances.sum()

    def draw(self, candidates, rng):
        """Whole scenes as one graph of about this many candidates."""
        count = round(candidates / (self._chances @ self._sizes))
        scenes = rng.choice(len(self._sizes), count, p=self._chances)
        sizes = self._sizes[scenes]
        origins = np.repeat(np.cumsum(sizes) - sizes, sizes)
        places = np.repeat(self._firsts[scenes], sizes) + np.arange(len(origins)) - origins
        places, origins = torch.from_numpy(np.stack([places, origins]))
        graph = {name: values[places] for name, values in self.arrays.items()}
        return graph | {"neighbours": graph["neighbours"] + origins[:, None]}


def association_loss(graphs, weights, rng):
    """Cross-entropy of the kinds and the links, and the absolute error of the expected errors."""
    graph = graphs.draw(_CANDIDATES, rng)
    nodes, pairs = (
        graph[name] + _JITTER * 12**0.5 * (torch.rand_like(graph[name], dtype=torch.float32) - 0.5)
        for name in ("nodes", "pairs")
    )
    said, links = associate(weights, nodes, pairs, graph["neighbours"], torch)
    kinds, wanted = graph["kinds"].long(), graph["links"].float()
    importance, sent = graph["importance"].float(), (kinds == TRANSMISSION) | (kinds == PART)
    matters = (wanted >= 0) * (0.15 + sent[:, None] * sent[graph["neighbours"]]) * importance[:, None]
    matters *= torch.where(kinds == TRANSMISSION, 0.5, 0.15)[:, None]
    total = importance @ F.cross_entropy(said[:, : len(KINDS)], kinds, reduction="none")
    total += F.binary_cross_entropy_with_logits(links, wanted.clamp(0), matters, reduction="sum")
    errors = F.l1_loss(said[:, len(KINDS) :], graph["errors"].float(), reduction="none")
    return (total + 0.1 * (importance * sent) @ errors.sum(1)) / len(kinds)
