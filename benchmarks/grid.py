"""Default calls over shapes, densities and types, each beside its fastest peer, on one thread.

python -m benchmarks.grid --peers PYTHON [--data FOLDER] [--only CASE ...] [--via ROUTE ...]

PYTHON has miceforest, scikit-learn and smurff. Each job has a process of its own, and is timed in
CPU seconds after a small job has loaded its code. A command line or a script is timed whole.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Case(NamedTuple):
    kind: str
    height: int
    width: int
    missing: float
    peer: str | None


CASES = {
    "small": Case("mixed", 200, 8, 0.2, "iterative"),
    "medium": Case("numbers", 5_000, 30, 0.2, "iterative"),
    "medium-thin": Case("numbers", 5_000, 30, 0.6, "iterative"),
    "square": Case("numbers", 300, 100, 0.2, "iterative"),
    "survey": Case("scales", 5_000, 25, 0.2, "iterative"),
    "tall": Case("numbers", 200_000, 30, 0.2, "iterative"),
    "wide": Case("numbers", 30, 200_000, 0.2, None),
    "million": Case("numbers", 1_000_000, 30, 0.2, None),
    "mixed": Case("mixed", 50_000, 20, 0.2, "miceforest"),
    "mixed-million": Case("mixed", 1_000_000, 20, 0.2, "miceforest"),
    "ml1m": Case("ratings", 6_040, 3_706, 0.96, "smurff"),
}
ROUTES = ("fit", "imputation", "imputer", "peer", "cli", "cold", "script")
"""The last three read and write a CSV: the command, that with an empty cache, and the peer."""
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
SMURFF_SWEEPS = 20
"""Timed, and scaled to 200."""


def simulated(kind, height, width, missing=0.2):
    """A table of rank 5 plus noise with holes, and its first numbers before they went."""
    rng, long, short = np.random.default_rng(7), max(height, width), min(height, width)
    table = rng.normal(size=(long, 5)) @ rng.normal(size=(5, short))
    for column in table.T:
        column += 0.5 * rng.normal(size=long)
        if kind == "scales":
            column[:] = 1 + np.digitize(column, [-2, -0.5, 0.5, 2])
    truth = table[:20_000, : short // 2].copy()
    for column in table.T:
        column[rng.random(long) < missing] = np.nan
    if kind != "mixed":
        return (table, truth) if height > width else (table.T.copy(), truth.T)
    frame = pd.DataFrame(table, columns=[f"c{at}" for at in range(short)])
    for at, name in enumerate(frame.columns[short // 2 :]):
        cuts = [[0.5], [-2, -0.5, 0.5, 2], [-1, 0, 1.5]][at % 3]
        labels = [["no", "yes"], [1, 2, 3, 4, 5], ["north", "east", "south", "west"]][at % 3]
        column = pd.cut(frame[name], [-np.inf, *cuts, np.inf], labels=labels, ordered=False)
        frame[name] = column.astype(float) if at % 3 == 1 else column
    return frame, truth


def error(data, filled, truth):
    holes, fills = (
        np.asarray(pd.DataFrame(each, copy=False).iloc[: len(truth), : truth.shape[1]], float)
        for each in (data, filled)
    )
    return float(np.sqrt(np.mean((fills - truth)[np.isnan(holes)] ** 2)))


def filler(route):
    if route == "iterative":
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        def fill(data):
            frame = pd.DataFrame(data)
            for name in frame.select_dtypes(exclude="number"):
                frame[name] = frame[name].astype("category").cat.codes.replace(-1, np.nan)
            return IterativeImputer().fit_transform(frame)

        return fill
    if route == "miceforest":
        import miceforest

        def fill(data):
            kernel = miceforest.ImputationKernel(data, random_state=0)
            kernel.mice(2, num_threads=1)
            return kernel.complete_data()

        return fill
    import rankfill as rf

    if route == "imputer":
        return lambda data: rf.LowRankImputer(n_jobs=1).fit_transform(data)
    if route == "imputation":
        return lambda data: rf.fit(data, workers=1).imputations(1)[0]
    return lambda data: rf.fit(data, workers=1).completed()


def on_ratings(route, folder):
    from scipy import sparse

    train, test = (sparse.load_npz(folder / f"{name}.npz") for name in ("train", "test"))
    if route == "smurff":
        import smurff

        train.data -= train.data.mean()
        session = smurff.TrainSession(
            num_latent=32, burnin=SMURFF_SWEEPS, nsamples=1, num_threads=1, verbose=0
        )
        session.addTrainAndTest(sparse.coo_matrix(train), None, smurff.AdaptiveNoise())
        session.init()
        started = time.process_time()
        for _ in range(SMURFF_SWEEPS):
            session.step()
        return (time.process_time() - started) * 200 / SMURFF_SWEEPS, np.nan
    import rankfill as rf

    rf.fit(train.tocsr()[:300], workers=1, draws=4).predict(0, 0)
    started = time.process_time()
    predicted = rf.fit(train, workers=1).predict(*test.coords)
    return time.process_time() - started, float(np.sqrt(np.mean((predicted - test.data) ** 2)))


def job(case, route, folder):
    """Prints the seconds, the error and the peak bytes."""
    kind, height, width, missing, _ = CASES[case]
    if kind == "ratings":
        found = on_ratings(route, Path(folder))
    else:
        fill = filler(route)
        fill(simulated(kind, min(max(height, width), 2_000), min(height, width, 30))[0])
        data, truth = simulated(kind, height, width, missing)
        started = time.process_time()
        filled = fill(data)
        found = time.process_time() - started, error(data, filled, truth)
    print(json.dumps([*found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))


def run(command, **environment):
    """A process's CPU seconds, and its output."""
    before, environment = os.times(), os.environ | ONE_THREAD | environment
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Users have bytecode, from `pip install`.
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return sum(os.times()[2:4]) - sum(before[2:4]), done.stdout


def through_files(case, route, options, folder):
    data, truth = simulated(*CASES[case][:4])
    source, target = folder / "in.csv", folder / f"{case}-{route}.csv"
    pd.DataFrame(data).rename(columns="x{}".format).to_csv(source, index=False)
    command = [sys.executable, "-m", "rankfill", "complete", source, "-o", target, "--workers", "1"]
    if route == "script":
        command = [options.peers, __file__, "--script", source, target]
    times = []  # A short command's time is the best of five.
    for _ in range(5 if case == "small" else 1):
        fresh = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if route == "cold" else {}
        target.unlink(missing_ok=True)
        times.append(run(command, **fresh)[0])
    return min(times), error(data, pd.read_csv(target), truth), np.nan


def measure(case, route, options, folder):
    kind, *_, peer = CASES[case]
    if route in ("cli", "cold", "script"):
        return through_files(case, route, options, folder)
    if kind == "ratings":
        from scipy import sparse

        file = np.load(options.data / f"{case}.npz")
        for name, own in (("train", ~file["test"]), ("test", file["test"])):
            cells = file["value"][own].astype(float), (file["row"][own], file["col"][own])
            sparse.save_npz(folder / f"{name}.npz", sparse.coo_array(cells, tuple(file["shape"])))
    python, name = (options.peers, peer) if route == "peer" else (sys.executable, route)
    return json.loads(run([python, __file__, "--job", case, name, folder])[1].splitlines()[-1])


def applies(case, route, options):
    kind, *_, peer = CASES[case]
    if kind == "ratings" and (options.data is None or route not in ("fit", "peer")):
        return False
    if case == "wide":
        return route == "fit"
    special = {"peer": peer is not None, "script": peer == "iterative", "cold": case == "small"}
    return special.get(route, True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--data", type=Path, help="a folder with ml1m")
    parser.add_argument("--only", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--via", nargs="+", default=ROUTES, choices=ROUTES)
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--script", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return job(*options.job)
    if options.script:
        source, target = options.script
        return pd.DataFrame(filler("iterative")(pd.read_csv(source))).to_csv(target, index=False)
    with tempfile.TemporaryDirectory() as folder:
        for case in options.only:
            for route in (route for route in options.via if applies(case, route, options)):
                seconds, rmse, peak = measure(case, route, options, Path(folder))
                name = CASES[case].peer if route == "peer" else route
                figures = f"{seconds:8.2f} s  RMSE {rmse:.4f}  {peak / 1e9:5.2f} GB"
                print(f"{case:15}{name:12}{figures}", flush=True)
    return None


if __name__ == "__main__":
    main()
