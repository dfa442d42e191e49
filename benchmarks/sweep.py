"""One Gibbs sweep at rank 32 beside SMURFF's, and beside one float32 CG iteration of cmfrec.

python -m benchmarks.sweep [--peers PYTHON]

The matrix is 70,000 × 10,000 with 5M cells, log-normal popularity and a rank-10 signal. rankfill is
timed inside `rf.fit`.
"""

import argparse
import time
import warnings

import numpy as np

import rankfill as rf
from benchmarks.peers import run_peer
from rankfill.factor.sampler import FactorSampler

SHAPE, CELLS, SWEEPS = (70_000, 10_000), 5_000_000, 16


def long_tailed_cells():
    rng = np.random.default_rng(0)
    chances = (rng.lognormal(0, sigma, size) for sigma, size in zip((1, 1.5), SHAPE, strict=True))
    rows, cols = (rng.choice(len(p), CELLS * 9 // 8, p=p / p.sum()) for p in chances)
    places = np.sort(rows * SHAPE[1] + cols)
    places = places[np.diff(places, prepend=-1) > 0]
    rows, cols = np.divmod(np.sort(rng.permutation(places)[:CELLS]), SHAPE[1])
    left, right = (rng.standard_normal((size, 10), np.float32) for size in SHAPE)
    signal = np.einsum("ck,ck->c", left[rows], right[cols]) / 10**0.5
    return rows, cols, signal + 0.8 * rng.standard_normal(len(rows))


def sweep_seconds(cells):
    """The mean of a sweep, and the same with the storing of its draw."""
    stamps, step = [], FactorSampler.step

    def stamped(sampler, state, rng, phase):
        started = time.process_time()
        result = step(sampler, state, rng, phase)
        if phase.stage == "sample":
            stamps.append((started, time.process_time()))
        return result

    FactorSampler.step = stamped
    with warnings.catch_warnings(action="ignore", category=rf.FitWarning):
        rf.fit(cells, rf.Adaptive(rank=32), draws=SWEEPS + 1, warmup=0, chains=1, workers=1)
    starts, ends = np.transpose(stamps)
    return np.mean((ends - starts)[:-1]), np.mean(np.diff(starts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has smurff and cmfrec")
    arguments = parser.parse_args()
    rows, cols, values = long_tailed_cells()
    ours, stored = sweep_seconds(rf.Cells(rows, cols, values, shape=SHAPE))
    print(f"rankfill      {ours:.3f} s   {stored:.3f} s with its draw stored")
    for name in ("smurff_sweep", "cmfrec_sweep") if arguments.peers else ():
        theirs = run_peer(arguments.peers, name, shape=SHAPE, rows=rows, cols=cols, values=values)
        print(f"{name:13} {theirs['seconds']:.3f} s   {theirs['seconds'] / ours:.1f}× rankfill's")


if __name__ == "__main__":
    main()
