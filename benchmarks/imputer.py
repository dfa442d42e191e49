"""`LowRankImputer` beside scikit-learn's `IterativeImputer`, on rows that neither has seen.

python -m benchmarks.imputer DATA_FOLDER [--sets wine digits] [--many 100000]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

import rankfill as rf
from benchmarks.sets import TABLES, DataSet, load


def seconds(call, repeats):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return min(times)


def compare(data, many):
    """Fit on a random 70% of the rows, and score the test cells of the others."""
    table = data.training
    new = np.random.default_rng(0).random(len(table)) < 0.3
    scored = new[data.rows]
    rows, cols = (np.cumsum(new) - 1)[data.rows[scored]], data.cols[scored]
    unseen = DataSet(None, rows, cols, data.truth[scored], data.unit[scored])
    # The peer gets standardised columns, which it does better on.
    centre, spread = np.nanmean(table[~new], axis=0), np.nanstd(table[~new], axis=0)
    spread[spread == 0] = 1
    scaled = (table - centre) / spread
    ours = rf.LowRankImputer().fit(table[~new])
    peer = IterativeImputer(random_state=0, keep_empty_features=True).fit(scaled[~new])
    errors = [
        unseen.rmse(filled[rows, cols])
        for filled in (ours.transform(table[new]), peer.transform(scaled[new]) * spread + centre)
    ]
    coverage = unseen.coverage(*(end[rows, cols] for end in ours.interval(table[new])))
    speedups = []
    for count, repeats in ((1, 3), (many, 1)) if many else ():
        picked = np.resize(np.flatnonzero(new & np.isnan(table).any(axis=1)), count)
        ours_time, peer_time = (
            seconds(lambda imputer=imputer, given=given: imputer.transform(given), repeats)
            for imputer, given in ((ours, table[picked]), (peer, scaled[picked]))
        )
        speedups.append(f"{peer_time / ours_time:.1f}×")
    return errors, coverage, speedups


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=TABLES)
    parser.add_argument("--many", type=int, default=100_000, help="rows to time; 0 for no timing")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Set | RMSE | IterativeImputer | 90% coverage | Faster, one row | Faster, many |")
    print("|---" * 6 + "|")
    ratios = []
    with threadpool_limits(1):
        for name in arguments.sets:
            (ours, peer), coverage, speedups = compare(load(arguments.folder, name), arguments.many)
            ratios.append(ours / peer)
            print(
                f"| {name} | {ours:.4g} | {peer:.4g} | {coverage:.1%} |",
                *(f"{s} |" for s in speedups),
                flush=True,
            )
    print(f"\nRMSE over the peer's, geometric mean: {np.exp(np.mean(np.log(ratios))):.3f}")


if __name__ == "__main__":
    main()
