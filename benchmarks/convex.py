"""The convex solvers beside R's softImpute and the published figures, on one thread.

python -m benchmarks.convex speed DATA --rscript RSCRIPT    time to within 2.5e-5 of the optimum
python -m benchmarks.convex tuned DATA --rscript RSCRIPT    SoftImpute() with its tuning
python -m benchmarks.convex svt                             Cai, Candès and Shen's table
python -m benchmarks.convex als                             recovery from twice the freedom
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import rankfill as rf
from benchmarks.peers import ONE_THREAD
from rankfill import convex

ACCURACY = 2.5e-5
PENALTIES = {"ml100k": 15.0, "ml1m": 30.0, "hangzhou": 10.0, "tissue": 5.5}
SETS = ["wine", "cigar", "breast_cancer", "meats", "birmingham", "bfi", "digits", "tissue"]
SETS += ["hangzhou", "jester5k", "ml100k", "ml1m"]
# Side, rank, cells for each degree of freedom, and the iterations that the authors report.
SVT_TABLE = [(1000, 10, 6, 117), (1000, 50, 4, 114), (5000, 10, 6, 123), (30000, 10, 6, 125)]


def split(folder, name):
    """Training and test `Cells`, and each column's unit of error: None for ratings."""
    data = np.load(Path(folder, f"{name}.npz"))
    if "values" in data:
        table = data["values"]
        rows, cols = np.nonzero(~np.isnan(table))
        values, test, shape = table[rows, cols], data["test"][rows, cols], table.shape
        units = np.nanstd(np.where(data["test"], np.nan, table), axis=0)
        units[units == 0] = 1
    else:
        rows, cols, values, test = data["row"], data["col"], data["value"], data["test"]
        shape, units = tuple(data["shape"].tolist()), None
    parts = [rf.Cells(rows[k], cols[k], values[k].astype(float), shape) for k in (~test, test)]
    return *parts, units


def with_values(cells, values):
    return rf.Cells(cells.rows, cells.cols, values, cells.shape)


def as_users_hold_it(cells, table):
    if not table:
        return cells
    matrix = np.full(cells.shape, np.nan)
    matrix[cells.rows, cells.cols] = cells.values
    return matrix


def in_r(rscript, train, test, *arguments):
    """Run soft_impute.R. Rows and columns without a training cell are left out, numbered 0."""
    numbers = [
        np.cumsum(used) * used
        for used in (
            np.bincount(positions, minlength=size) > 0
            for positions, size in zip((train.rows, train.cols), train.shape, strict=True)
        )
    ]
    with tempfile.TemporaryDirectory() as folder:
        np.array([number.max() for number in numbers], float).tofile(Path(folder, "shape.bin"))
        for name, cells in (("train", train), ("test", test)):
            columns = [numbers[0][cells.rows], numbers[1][cells.cols], cells.values]
            np.array(columns, float).tofile(Path(folder, f"{name}.bin"))
        script = Path(__file__).with_name("soft_impute.R")
        command = [rscript, script, folder, *map(str, arguments)]
        output = subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True)
    return [float(word) for word in output.split()]


def timed(work, repeats):
    """The least CPU seconds of a few runs, and the result."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return min(seconds), result


def loosest_settings(data, penalty, peer, kinds):
    """The optimum, our loosest sufficient tolerance, and R's fewest sufficient iterations."""
    best = convex.penalized(data, penalty, tol=1e-5)
    goal = best.objective * (1 + ACCURACY)
    tolerances = 0.1 * 0.8 ** np.arange(40)
    tol = next(t for t in tolerances if convex.penalized(data, penalty, t).objective <= goal)
    # R needs a rank cap, and is told the answer's rank with a little room.
    cap = min(round(1.1 * best.rank), min(data.shape) - 1)
    counts = {kind: peer("count", kind, penalty, cap, goal)[0] for kind in kinds}
    return {"optimum": best.objective, "rank": best.rank, "tol": tol, "cap": cap, "counts": counts}


def speed(options):
    known = json.loads(options.settings.read_text()) if options.settings.exists() else {}
    for name in options.sets or PENALTIES:
        train, test, units = split(options.data, name)
        table, penalty, values = units is not None, PENALTIES[name], train.values
        if table:
            means = np.bincount(train.cols, values) / np.bincount(train.cols)
            values = (values - means[train.cols]) / units[train.cols]
        train = with_values(train, values - values.mean())
        data = as_users_hold_it(train, table)

        def peer(mode, kind, *numbers, train=train, test=test, table=table):
            return in_r(options.rscript, train, test, mode, kind, not table, *numbers)

        if name not in known:
            known[name] = loosest_settings(data, penalty, peer, ["svd", "als"][not table :])
            options.settings.write_text(json.dumps(known, indent=1))
        settings = known[name]
        if options.search_only:
            print(name, settings, flush=True)
            continue
        optimum, solver = settings["optimum"], partial(convex.penalized, data, penalty)
        theirs, reached, kind = min(
            (*peer("time", kind, penalty, settings["cap"], count), kind)
            for kind, count in list(settings["counts"].items()) * (3 if table else 1)
            if np.isfinite(count)
        )
        print(f"{name}, penalty {penalty:g}: optimum {optimum:.2f} at rank {settings['rank']}")
        print(f"  softImpute ({kind}) {theirs:8.3f} s, {reached / optimum - 1:.1e} above")
        for tol in (settings["tol"], 1e-4):
            ours, solution = timed(partial(solver, tol), 3)
            print(
                f"  tol={tol:<12.2g} {ours:8.3f} s, {solution.objective / optimum - 1:.1e} above: "
                f"{theirs / ours:.1f}× sooner",
                flush=True,
            )


def tuned(options):
    print(f"{'':14}{'RMSE':>10}{'R':>10}{'seconds':>10}{'R':>8}")
    totals = np.zeros(2)
    for name in options.sets or SETS:
        train, test, units = split(options.data, name)
        table = units is not None
        ours, fit = timed(partial(rf.fit, as_users_hold_it(train, table), rf.SoftImpute()), 2)
        units = units if table else np.ones(train.shape[1])
        errors = (fit.predict(test.rows, test.cols) - test.values) / units[test.cols]
        scaled = [with_values(cells, cells.values / units[cells.cols]) for cells in (train, test)]
        theirs, their_rmse = in_r(options.rscript, *scaled, "tune", not table)
        totals += ours, theirs
        print(
            f"{name:14}{np.sqrt(np.mean(errors**2)):10.4g}{their_rmse:10.4g}{ours:10.3f}"
            f"{theirs:8.2f}{theirs / ours:7.1f}×",
            flush=True,
        )
    print(f"{'all':34}{totals[0]:10.3f}{totals[1]:8.2f}{totals[1] / totals[0]:7.1f}×")


def sampled(left, right, oversampling, rng, least=0):
    """Uniformly drawn cells of left·rightᵀ, with at least `least` in each row and column."""
    side, rank = left.shape
    while True:
        flat = rng.choice(side * side, oversampling * rank * (2 * side - rank), replace=False)
        rows, cols = np.divmod(np.sort(flat), side)
        if min(np.bincount(line, minlength=side).min() for line in (rows, cols)) >= least:
            values = sum(left[rows, k] * right[cols, k] for k in range(rank))
            return rf.Cells(rows, cols, values, (side, side))


def relative_error(solution, left, right):
    """‖X − left·rightᵀ‖ / ‖left·rightᵀ‖, without forming either."""

    def norm(a, b):
        return np.linalg.norm(np.linalg.qr(a, "r") @ np.linalg.qr(b, "r").T)

    difference = np.hstack([solution.u * solution.s, -left]), np.hstack([solution.vt.T, right])
    return norm(*difference) / norm(left, right)


def svt(options):
    rng = np.random.default_rng(0)
    for side, rank, oversampling, published in SVT_TABLE:
        left, right = rng.standard_normal((2, side, rank))
        cells = sampled(left, right, oversampling, rng)
        step = 1.2 * side**2 / len(cells.values)
        seconds, solution = timed(partial(convex.svt, cells, 5 * side, step), 1 + (side < 2000))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"n={side}, rank {rank}: {solution.iterations} iterations (published: {published}), "
            f"error {relative_error(solution, left, right):.2e}, {seconds:.1f} s, "
            f"peak so far {peak:.2f} GiB",
            flush=True,
        )


def als(options):
    side, rank, rng = 1000, 5, np.random.default_rng(0)
    for condition in (1, 10, 1000):
        errors, seconds = [], []
        for trial in range(options.trials):
            spacing = np.linspace if trial % 2 else np.geomspace
            left, right = np.linalg.qr(rng.standard_normal((2, side, rank)))[0]
            left *= spacing(1, condition, rank)
            spent, solution = timed(
                partial(convex.als, sampled(left, right, 2, rng, rank), rank), 1
            )
            errors.append(relative_error(solution, left, right))
            seconds.append(spent)
        print(
            f"condition {condition}: {sum(error < 1e-6 for error in errors)} of {options.trials} "
            f"within 1e-6, worst {max(errors):.1e}, median {np.median(seconds):.2f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parsers = {job: commands.add_parser(job.__name__) for job in (speed, tuned, svt, als)}
    for job, command in parsers.items():
        command.set_defaults(run=job)
    for job in (speed, tuned):
        parsers[job].add_argument("data", type=Path)
        parsers[job].add_argument("--rscript", default="Rscript")
        parsers[job].add_argument("--sets", nargs="+")
    parsers[speed].add_argument(
        "--settings",
        type=Path,
        default=Path("convex-settings.json"),
        help="keeps the search for tolerances, which is slow, between runs",
    )
    parsers[speed].add_argument("--search-only", action="store_true")
    parsers[als].add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
