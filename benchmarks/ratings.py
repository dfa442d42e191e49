"""Features, films with no rating, new users and top-N on MovieLens.

python -m benchmarks.ratings DATA_FOLDER [features] [top] [--peers PYTHON]

PYTHON is an interpreter that has myFM, cmfrec and SMURFF.
"""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import rankfill as rf
from benchmarks.ratings_peers import features, ratings, rmse, splits


def matrix(cells, keep, shape):
    rows, cols, values = (each[keep] for each in cells)
    return sp.coo_array((values, (rows, cols)), shape)


def with_and_without_features(folder):
    cells, shape, test = ratings(folder, "ml100k")
    users, films = features(folder)
    for name, hidden in splits(cells, test).items():
        rows, cols, truth = (each[hidden] for each in cells)
        data = matrix(cells, ~hidden, shape)
        means = data.sum(axis=1) / np.bincount(data.row)
        print(f"{name}, users' means: RMSE {rmse(means[rows] - truth):.4f}")
        for given in ({}, {"row_features": users, "column_features": films}):
            started = time.process_time()
            fit = rf.fit(data, workers=1, **given)
            errors, seconds = fit.predict(rows, cols) - truth, time.process_time() - started
            # An interval of whole stars holds more than its level, so ties are broken at random.
            draws = fit.sample(rows, cols).reshape(-1, len(truth))
            share = np.random.default_rng(0).random(len(truth))
            ranks = ((draws < truth).sum(0) + share * (1 + (draws == truth).sum(0))) / (
                len(draws) + 1
            )
            print(
                f"{name}, rankfill {'with' if given else 'without'} features: "
                f"RMSE {rmse(errors):.4f}, {seconds:.1f} CPU s, "
                f"{np.mean(np.abs(ranks - 0.5) < 0.45):.1%} in the central 90%",
                flush=True,
            )


def best_of(repeats, call):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def top_and_new_users(folder, name):
    cells, shape, test = ratings(folder, name)
    rows, cols, values = cells
    new = rows % 10 == 3
    whole = rf.fit(data := matrix(cells, ~test, shape))
    old = rf.fit(matrix(cells, ~test & ~new, shape).tocsr()[np.arange(shape[0]) % 10 != 3])
    newcomers, asked = data.tocsr()[3::10], test & new
    errors = (
        old.with_rows(newcomers).predict(rows[asked] // 10, cols[asked]) - values[asked],
        whole.predict(rows[asked], cols[asked]) - values[asked],
    )
    print(f"{name}, new users: RMSE {rmse(errors[0]):.4f}, and {rmse(errors[1]):.4f} in a refit")
    one, everyone = newcomers[[0]], np.arange(shape[0])
    seconds = (
        best_of(20, lambda: old.with_rows(one).predict(0, np.arange(10))),
        best_of(20, lambda: old.with_rows(one).top(0)),
    )
    print(f"{name}, one new user: {1e3 * seconds[0]:.1f} ms, or {1e3 * seconds[1]:.1f} with top")
    print(f"{name}, everyone's top ten: {best_of(2, lambda: whole.top(everyone)):.2f} s")
    some = everyone[::20]
    scores = whole.predict(some[:, None], np.arange(shape[1]))
    scores[data.tocsr()[some].nonzero()] = -np.inf
    found = np.asarray(whole.top(some)["column"]).reshape(-1, 10)
    same = (found == np.argsort(-scores, axis=1, kind="stable")[:, :10]).all(axis=1)
    print(f"{name}, equal to brute force: {same.sum()} of {len(some)} users")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["features", "top"])
    parser.add_argument("--set", default="ml1m", help="for top-N and new users")
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    if "features" in options.parts:
        with_and_without_features(options.folder)
    if "top" in options.parts:
        top_and_new_users(options.folder, options.set)
    if options.peers:
        script = Path(__file__).with_name("ratings_peers.py")
        subprocess.run([options.peers, "-P", script, options.folder], check=True)
