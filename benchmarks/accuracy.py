"""rankfill's defaults beside the best peer of each data set, on one thread.

python -m benchmarks.accuracy DATA_FOLDER [--sets ...] [--ordered none]
    [--peers PYTHON] [--copula PYTHON] [--smurff]

The peers run where their interpreters are given: `--peers` has smurff, myfm and scikit-learn, and
`--copula` has gcimpute. `--smurff` also times SMURFF at rank 32 where it is not the best. A set not
listed here is compared with SMURFF if it holds ratings, and with the forest if it is a table.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import rankfill as rf
from benchmarks.peers import run_peer
from benchmarks.sets import load

# The peer with the lowest test error among some twenty tuned ones, that error, and the lowest 90%
# interval score of any peer.
BEST = {
    "ml100k": ("myfm_r10", 0.8946, 3.708),
    "ml1m": ("myfm_r32", 0.8323, 3.488),
    "jester5k": ("smurff_r32", 3.958, 17.01),
    "bfi": ("smurff_r32", 0.8308, 3.032),
    "tissue": ("smurff_r32", 0.565, 2.541),
    "meats": ("iterative", 0.00048, 0.0015),
    "cigar": ("smurff_r32", 0.1976, 0.84),
    "breast_cancer": ("gcimpute_full", 0.3514, 1.232),
    "wine": ("forest", 0.6855, 3.166),
    "digits": ("forest", 0.4931, 2.377),
    "hangzhou": ("forest", 0.22, 1.072),
    "birmingham": ("smurff_r32", 0.1492, 0.4416),
}


def peer_result(python, peer, data):
    """Error and CPU seconds. Tables go to the peers standardised."""
    training = data.training
    if isinstance(training, rf.Cells):
        shape, rows, cols, values = training.shape, training.rows, training.cols, training.values
        centre, unit = 0, 1
    else:
        centres, spreads = np.nanmean(training, axis=0), np.nanstd(training, axis=0)
        scaled = (training - centres) / np.where(spreads > 0, spreads, 1)
        shape, (rows, cols) = training.shape, np.nonzero(~np.isnan(training))
        values, centre, unit = scaled[rows, cols], centres[data.cols], data.unit
    job = {"shape": shape, "rows": rows, "cols": cols, "values": values}
    result = run_peer(python, peer, **job, test_rows=data.rows, test_cols=data.cols)
    return data.rmse(centre + unit * result["mean"]), float(result["seconds"])


def randomised_pit_share(fit, data):
    """How often the randomised probability integral transform falls in [0.05, 0.95]."""
    rng = np.random.default_rng(0)
    at = rng.permutation(len(data.rows))[:10_000]
    draws = np.concatenate(fit.sample(data.rows[at], data.cols[at]))
    below, equal = (draws < data.truth[at]).sum(axis=0), (draws == data.truth[at]).sum(axis=0)
    pit = (below + rng.random(len(at)) * (equal + 1)) / (len(draws) + 1)
    return np.mean(np.abs(pit - 0.5) <= 0.45)


def coverage_by_thirds(fit, data, lower, upper):
    """The least and the most among thirds of the cells, by the observations that their row has."""
    order = np.argsort(fit.observations.row_counts[data.rows], kind="stable")
    inside = ((lower <= data.truth) & (data.truth <= upper))[order]
    shares = [third.mean() for third in np.array_split(inside, 3)]
    return min(shares), max(shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(BEST))
    parser.add_argument("--ordered", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers")
    parser.add_argument("--copula")
    parser.add_argument("--smurff", action="store_true")
    arguments = parser.parse_args()
    model = rf.Adaptive(ordered=arguments.ordered)
    for name in {"wine", "meats"} & set(arguments.sets):  # Loads the kernels of both precisions.
        rf.fit(load(arguments.folder, name).training, model, workers=1)

    print(
        "| Set | RMSE | ÷ best | Coverage | PIT | By thirds | Score ÷ best | CPU s "
        "| Peer | Its RMSE | Its CPU s | SMURFF CPU s |"
    )
    print("|---" * 12 + "|")
    ratios, our_total, their_total = [], 0.0, 0.0
    for name in arguments.sets:
        data = load(arguments.folder, name)
        started = time.process_time()
        fit = rf.fit(data.training, model, workers=1, seed=arguments.seed)
        seconds = time.process_time() - started
        rmse, ends = (
            data.rmse(fit.predict(data.rows, data.cols)),
            fit.interval(data.rows, data.cols),
        )
        fallback = "smurff_r32" if isinstance(data.training, rf.Cells) else "forest"
        peer, best_rmse, best_score = BEST.get(name, (fallback, np.nan, np.nan))
        python = arguments.copula if peer.startswith("gcimpute") else arguments.peers
        their_rmse, their_seconds = peer_result(python, peer, data) if python else (np.nan, np.nan)
        smurff = their_seconds if peer == "smurff_r32" else np.nan
        if arguments.smurff and peer != "smurff_r32":
            smurff = peer_result(arguments.peers, "smurff_r32", data)[1]
        ratios.append(rmse / np.fmin(best_rmse, their_rmse))
        our_total, their_total = our_total + seconds, their_total + their_seconds
        least, most = coverage_by_thirds(fit, data, *ends)
        line = (
            f"| {name} | {rmse:.4g} | {ratios[-1]:.3f} | {data.coverage(*ends):.1%} "
            f"| {randomised_pit_share(fit, data):.1%} | {100 * least:.0f}–{most:.0%} "
            f"| {data.interval_score(*ends) / best_score:.2f} | {seconds:.1f} "
            f"| {peer} | {their_rmse:.4g} | {their_seconds:.1f} | {smurff:.1f} |"
        )
        print(line.replace("nan", ""), flush=True)
    print(f"\nRMSE over the best peer's, geometric mean: {np.exp(np.mean(np.log(ratios))):.3f}")
    print(f"CPU seconds in all: {our_total:.1f}, and the best peers' {their_total:.1f}")


if __name__ == "__main__":
    main()
