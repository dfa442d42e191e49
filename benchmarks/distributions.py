"""Speed and accuracy of `rankfill.stats`, on one thread: python -m benchmarks.distributions"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from rankfill import stats
from rankfill.mcmc.diagnostics import ess
from rankfill.stats.pfaffian import spectral_integral


def best_seconds(work, repeats=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def normalizer(side=1000):
    def fresh():
        spectral_integral.cache_clear()
        stats.nuclear_norm((side, side)).log_normalizer()

    matrix = np.random.default_rng(0).standard_normal((side, side))
    ours, svd = best_seconds(fresh), best_seconds(lambda: np.linalg.svd(matrix))
    values_only = best_seconds(lambda: np.linalg.svdvals(matrix))
    print(
        f"log_normalizer at {side} × {side}: {ours:.2f} s, {ours / svd:.1f} SVDs "
        f"({ours / values_only:.1f} without singular vectors)"
    )


def draws_per_second(shape, count):
    distribution = stats.nuclear_norm(shape)
    distribution.rvs(1, 0)
    return count / best_seconds(lambda: distribution.rvs(count, 0), repeats=2)


def against_proximal(iterations, shape=(60, 60)):
    start = time.perf_counter()
    chain = stats.nuclear_norm(shape).rvs(iterations, 0, method="proximal")
    seconds = time.perf_counter() - start
    ours = draws_per_second(shape, 1000)
    print(f"{shape}: {ours:,.0f} independent draws/s; proximal {iterations / seconds:,.0f} steps/s")
    entries = chain[None, :, :, :3]
    for name, series in [("entry", entries), ("squared entry", entries**2)]:
        effective = np.median(ess(series)) / seconds
        print(f"  proximal, median {name}: {effective:.1f} ESS/s, ratio {ours / effective:.0f}")


def accuracy(shape, count):
    """Errors of the chains' draws on facts known exactly, in standard deviations of one draw."""
    distribution, cells = stats.nuclear_norm(shape), shape[0] * shape[1]
    values = distribution.singular_values_rvs(count, 0)
    shares = values / values.sum(axis=1, keepdims=True)
    spread = (shares**2).sum(axis=1) * (cells + 1) - distribution.var()
    # By parts, along the field s ↦ s^¾, which weighs the smallest singular values most.
    scaled, excess = shares * cells, abs(shape[0] - shape[1])
    edge = ((excess + 0.75) * scaled**-0.25 - scaled**0.75 * (1 - 0.25 / cells)).sum(axis=1)
    raised, squares = scaled**1.75, scaled**2
    for i in range(1, min(shape)):
        slopes = (raised[:, :i] - raised[:, [i]]) / (squares[:, :i] - squares[:, [i]])
        edge += 2 * slopes.sum(axis=1)
    errors = ", ".join(f"{error.mean() / error.std():+.4f}" for error in (spread, edge))
    print(f"{shape}: errors {errors} (standard error {count**-0.5:.4f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=15_000, help="of the proximal chain")
    parser.add_argument("--accuracy", action="store_true", help="measure bias instead of speed")
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.accuracy:
            for shape, count in [((7, 7), 400_000), ((60, 60), 100_000), ((200, 30), 100_000)]:
                accuracy(shape, count)
            return
        normalizer()
        against_proximal(options.iterations)
        for shape, count in [((2, 7), 50_000), ((6, 6), 2000), ((10, 10), 2000), ((200, 30), 500)]:
            print(f"{shape}: {draws_per_second(shape, count):,.0f} draws/s")
        print(f"(1000, 1000): {draws_per_second((1000, 1000), 2):.1f} draws/s")


if __name__ == "__main__":
    main()
