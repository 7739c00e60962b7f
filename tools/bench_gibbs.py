"""Time a Gibbs sweep against the one product of the data with all active loadings.

Run as `python tools/bench_gibbs.py`; set OMP_NUM_THREADS and OPENBLAS_NUM_THREADS to choose the threads.
"""

import time
from collections.abc import Callable

import click
import numpy as np
from planted import planted_mixture
from threadpoolctl import threadpool_info

from rfgrn.mixture.gibbs import fit_gibbs
from rfgrn.mixture.gibbs.chain import Chain
from rfgrn.mixture.gibbs.clusters import ClusterFitter
from rfgrn.mixture.gibbs.fit import state_from
from rfgrn.mixture.gibbs.state import Hyper
from rfgrn.mixture.prior import Prior
from rfgrn.threads import MIN_THREADED_VALUES, thread_map

N_POINTS = 20_000
N_ROUNDS = 7  # of both in turn, so that a change in the machine's load meets both
CALLS_PER_ROUND = 5
N_SWEEPS = 150  # of the whole fit
N_THREADS = min(library["num_threads"] for library in threadpool_info())
clock = time.process_time if N_THREADS == 1 else time.perf_counter


def median_ms(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(CALLS_PER_ROUND):
        start = clock()
        work()
        times_s.append(clock() - start)
    return 1e3 * float(np.median(times_s))


def compare(x: np.ndarray, labels: np.ndarray, max_components: int, max_rank: int) -> None:
    """Print both times, for a chain that starts from the planted partition."""
    rng = np.random.default_rng(1)
    hyper = Hyper.of(Prior())
    fit_cluster = ClusterFitter(x, hyper, max_rank)
    clusters = [fit_cluster(np.flatnonzero(labels == t), rng) for t in np.unique(labels)]
    state = state_from(clusters, max_components, max_rank, hyper, rng)
    # The peer gets only the occupied components' loadings, and its output is allocated beforehand.
    loadings = np.hstack([cluster.loadings for cluster in clusters], dtype=x.dtype)
    product = np.empty((len(x), loadings.shape[1]), x.dtype)
    rounds = []
    for _ in range(N_ROUNDS):
        with thread_map(threaded=x.size >= MIN_THREADED_VALUES) as map_tasks:
            sweep_ms = median_ms(Chain(x, state, hyper, rng, map_tasks).sweep)
        rounds.append((sweep_ms, median_ms(lambda: np.matmul(x, loadings, out=product))))
    sweep_ms, product_ms = np.median(rounds, axis=0)
    print(
        f"{x.dtype}, {loadings.shape[1]} active loadings: sweep {sweep_ms:.1f} ms, "
        f"product {product_ms:.1f} ms, ratio {sweep_ms / product_ms:.2f}"
    )


@click.command(help=__doc__)
@click.option("--max-components", default=50, show_default=True)
@click.option("--max-rank", default=50, show_default=True)
def main(max_components: int, max_rank: int) -> None:
    rng = np.random.default_rng(0)
    truth = planted_mixture(rng)
    (x, labels), (held_out, _) = truth.sample(N_POINTS, rng), truth.sample(N_POINTS // 4, rng)
    centre, scale = x.mean(0), np.sqrt(x.var(0).mean())
    x = (x - centre) / scale
    print(f"{len(x)} points, {x.shape[1]} dimensions, {len(truth.weights)} components, {N_THREADS} thread(s)")
    for dtype in np.float32, np.float64:
        compare(x.astype(dtype), labels, max_components, max_rank)

    start = clock()
    mixture, _ = fit_gibbs(
        x.astype(np.float32),
        prior=Prior(),
        max_components=max_components,
        max_rank=max_rank,
        n_sweeps=N_SWEEPS,
        rng=rng,
    )
    elapsed_s = clock() - start
    log_density = mixture.log_density((held_out - centre) / scale) - x.shape[1] * np.log(scale)
    print(f"Whole float32 fit of {N_SWEEPS} sweeps: {elapsed_s:.1f} s, {len(mixture.weights)} components")
    print(f"  ranks found   {sorted(mixture.ranks.tolist())}\n  ranks planted {sorted(truth.ranks.tolist())}")
    print(
        f"  held-out nats a point: {log_density.mean():.2f}, truth {truth.log_density(held_out).mean():.2f}"
    )


if __name__ == "__main__":
    main()
