"""Fitting and scoring densities beside scikit-learn's Gaussian mixtures, with held-out nats a point."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rfgrn import BNPMFA
from tools.planted import planted_mixture
from tools.quality.density import Models, grid, streamed
from tools.speed.bench import Bench
from tools.speed.harness import PYTHON, STREAM, Floor, Ours, Peer, Race

_HELD_OUT = 3000  # points for validation, and as many for the test
_PLANTED_COMPONENTS = 8


def races(bench: Bench) -> Iterator[Race]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    small, large = bench.size(600, least=100), bench.size(15_000, least=100)
    yield from _beside_best(bench, "IQ", _iq(bench, small, 10), grid("full tied diag", [1, 2, 4, 8], [1e-3]))
    yield from _beside_best(bench, "IQ", _iq(bench, large, 12), grid("full", [8, 24], [1e-6]))

    truth = planted_mixture(bench.rng, n_dims=120, n_components=_PLANTED_COMPONENTS)
    x = truth.sample(bench.size(12_000, least=200) + 2 * _HELD_OUT, bench.rng)[0].astype(np.float32)
    yield from _beside_best(bench, "planted", x, grid("full", [_PLANTED_COMPONENTS], [1e-2]))
    BNPMFA("gibbs", max_iter=3).fit(x[:500])  # compiles, or reads Numba's cache
    for n_points in (small, len(x) - _HELD_OUT):
        yield _gibbs(bench, x[:n_points], x[-_HELD_OUT:], int(truth.ranks.sum()))


def _iq(bench: Bench, n_points: int, length: int) -> np.ndarray:
    """The first samples of frames, which are no mixture of either side's kind."""
    frames = bench.rng.permutation(bench.frames(round(1.2 * (n_points + 2 * _HELD_OUT) / bench.scale)).x[:])
    return frames[: n_points + 2 * _HELD_OUT, :, :length].reshape(-1, 2 * length)


def _beside_best(bench: Bench, kind: str, x: np.ndarray, peers: Models) -> Iterator[Race]:
    """The peer is the one that validates best. Only its one fit is timed, and not the search for it."""
    train, validation, test = np.split(x, [-2 * _HELD_OUT, -_HELD_OUT])
    name = max(peers, key=lambda name: peers[name].fit(train).score(validation))
    ours, peer = BNPMFA(random_state=bench.new_seed()), peers[name]
    fits = [
        Ours("fit", PYTHON, lambda: ours.fit(train)),
        Ours("`partial_fit`", STREAM, lambda: streamed(train, len(train) // 5)),
    ]
    yield Race(
        _described(kind, train),
        fits,
        [Peer(name, lambda: peer.fit(train))],
        lambda density: f"{density.score(test):.2f} nats",
    )
    scoring = Ours("score", PYTHON, lambda: ours.score_samples(train))
    yield Race(_described(kind, train), [scoring], [Peer(name, lambda: peer.score_samples(train))])


def _gibbs(bench: Bench, train: np.ndarray, test: np.ndarray, n_loadings: int) -> Race:
    sampler = BNPMFA("gibbs", random_state=bench.new_seed())
    loadings = bench.rng.random((train.shape[1], n_loadings), np.float32)
    product = np.empty((len(train), n_loadings), np.float32)

    def products() -> None:
        for _ in range(sampler.max_iter):
            np.matmul(train, loadings, out=product)

    return Race(
        _described("planted", train),
        [Ours(f"Gibbs, {sampler.max_iter} sweeps", PYTHON, lambda: sampler.fit(train))],
        [Floor("Data × true loadings, once a sweep", products)],
        lambda density: f"{density.score(test):.2f} nats",
    )


def _described(kind: str, x: np.ndarray) -> str:
    return f"{len(x):,} × {x.shape[1]}, {kind}"
