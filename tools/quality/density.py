"""Held-out likelihood of BNPMFA beside other mixture models.

Run as `python -m tools.quality.density [CASE]...`. Each peer is fitted at every setting in its grid, the best
is chosen on validation points, and all figures are from test points. BNPMFA runs with its defaults. cplx-mfa
joins the IQ case if it is installed.
"""

import gzip
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import click
import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

import rfgrn
from tools.planted import planted_mixture

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")  # dataset-fashion-mnist
N_HELD_OUT = 4000  # for validation, and as many for the test
STREAM_BATCH = 2000

Models = dict[str, Any]
Variational = partial(rfgrn.BNPMFA, device="cpu", random_state=0)


class Result(NamedTuple):
    name: str
    validation: float
    test: float


@dataclass
class Case:
    """Rows to train on, followed by those for validation and test."""

    x: np.ndarray
    n_train: int

    def __post_init__(self) -> None:
        self.train, self.validation, self.test = np.split(
            self.x[: self.n_train + 2 * N_HELD_OUT], [self.n_train, self.n_train + N_HELD_OUT]
        )
        print(f"{self.n_train:,} points in {self.x.shape[1]} dimensions")

    def enter(self, name: str, fitted: Any) -> Result:
        result = Result(name, fitted.score(self.validation), fitted.score(self.test))
        found = f"ranks {sorted(fitted.ranks_.tolist())}" if hasattr(fitted, "ranks_") else ""
        print(f"  {name:48}{result.test:10.2f} nats  {found}", flush=True)
        return result

    def run(self, peers: Models, *, gibbs: bool = False, stream: bool = False) -> None:
        """Print every fit's score, and BNPMFA's lead over the best peer."""
        ours = self.enter("BNPMFA", Variational().fit(self.train))
        if stream:
            self.enter(f"BNPMFA, streamed {STREAM_BATCH:,} at a time", streamed(self.train, STREAM_BATCH))
        if gibbs:
            sampler = rfgrn.BNPMFA("gibbs", max_rank=50, random_state=0)  # the paper's K
            self.enter("Gibbs", sampler.fit(self.train))
        results = [self.enter(name, peer.fit(self.train)) for name, peer in peers.items()]
        best = max(results, key=lambda result: result.validation)
        print(f"  => BNPMFA against {best.name}: {ours.test - best.test:+.2f} nats")


def streamed(x: np.ndarray, batch_size: int) -> rfgrn.BNPMFA:
    """A density that has been given `x` a batch at a time."""
    density = Variational()
    for start in range(0, len(x), batch_size):
        density.partial_fit(x[start : start + batch_size])
    return density


@dataclass
class ComplexMFA:
    """cplx-mfa on rows of I then Q. It has no score of its own."""

    n_components: int
    rank: int

    def fit(self, x: np.ndarray) -> Self:
        import cplx_mfa

        i, q = np.hsplit(x.astype(float), 2)
        self.model = cplx_mfa.ComplexMFA(
            self.n_components, self.rank, max_iter=30, random_state=0, verbose=False
        )
        self.model.fit(i + 1j * q)
        return self

    def score(self, x: np.ndarray) -> float:
        joint = [
            np.log(weight)
            + multivariate_normal(
                np.append(m.real, m.imag), np.block([[c.real, -c.imag], [c.imag, c.real]]) / 2
            ).logpdf(x)
            for weight, m, c in zip(
                self.model.weights_, self.model.means_, self.model.covariances_, strict=True
            )
        ]
        return logsumexp(joint, axis=0).mean()


def grid(kinds: str, counts: list[int], ridges: list[float], family: type = GaussianMixture) -> Models:
    return {
        f"{family.__name__} {kind} {count}, ridge {ridge:g}": family(
            n_components=count, covariance_type=kind, reg_covar=ridge, random_state=0
        )
        for kind, count, ridge in product(kinds.split(), counts, ridges)
    }


@cache
def frames() -> np.ndarray:
    """66,000 generated IQ frames in random order, (n, 2, 128)."""
    return np.random.default_rng(0).permutation(rfgrn.generate_dataset(frames_per_cell=300, seed=1).x[:])


@cache
def network_features(path: Path | None) -> np.ndarray:
    if path:
        return np.random.default_rng(0).permutation(np.load(path))
    data = rfgrn.generate_dataset()
    return rfgrn.GRN(recipe="quick", random_state=0).fit(data.x[:], data.labels).transform(frames())


def planted(_: Path | None) -> None:
    rng = np.random.default_rng(0)
    truth = planted_mixture(rng)
    case = Case(truth.sample(20_000 + 2 * N_HELD_OUT, rng)[0], 20_000)
    true_score = truth.log_density(case.test).mean()
    print(f"  The true density scores {true_score:.2f} nats, with ranks {sorted(truth.ranks.tolist())}")
    case.run(grid("full", [30], [1e-6], BayesianGaussianMixture), gibbs=True, stream=True)


def features(path: Path | None) -> None:
    peers = grid("full", [16, 50], [1e-6, 1e-4]) | grid("tied diag", [50], [1e-6])
    peers |= grid("full", [50], [1e-6], BayesianGaussianMixture)
    Case(network_features(path), 20_000).run(peers, gibbs=True, stream=True)


def small(path: Path | None) -> None:
    case = Case(network_features(path).astype(float), 500)
    peers = grid("full", [1, 2, 4, 8], [1e-4, 1e-3, 1e-2]) | grid("tied diag", [4, 16, 50], [1e-6])
    case.run(peers | grid("full", [8], [1e-6], BayesianGaussianMixture), gibbs=True)


def iq(_: Path | None) -> None:
    peers = grid("full", [4], [1e-3]) | grid("full", [4, 8], [1e-2]) | grid("full", [8, 16], [5e-2])
    peers |= grid("diag", [50], [1e-6])
    if find_spec("cplx_mfa"):
        peers["cplx-mfa 8, rank 24"] = ComplexMFA(8, 24)
    Case(frames().reshape(-1, 256), 20_000).run(peers, gibbs=True, stream=True)


def fashion(_: Path | None) -> None:
    pixels = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16).reshape(-1, 784)
    # Without noise across each grey level, any density can score without limit on the exact zeros.
    x = (pixels + np.random.default_rng(0).random(pixels.shape, np.float32)) / 256
    Case(x, 10_000).run(
        grid("full", [4], [1e-4, 1e-3]) | grid("full", [10], [1e-3]) | grid("diag", [50], [1e-6, 1e-5])
    )


def million(_: Path | None) -> None:
    windows = frames().reshape(-1, 2, 16, 8).swapaxes(1, 2).reshape(-1, 16)  # 8 IQ samples each
    Case(windows, 1_000_000).run(grid("full", [8, 32], [1e-6]))


CASES: dict[str, Callable[[Path | None], None]] = {
    case.__name__: case for case in (planted, features, small, iq, fashion, million)
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option(
    "--features",
    "features_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A .npy file of at least 28,000 feature vectors. Default: those of a quickly trained GRN.",
)
def main(cases: tuple[str, ...], features_path: Path | None) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in cases or CASES:
        print(f"\n{name}")
        CASES[name](features_path)


if __name__ == "__main__":
    main()
