"""Fills and imputations of mixed tables, beside missForest and mice-cart, on one thread.

python -m benchmarks.tables FOLDER [--tables ...] [--rscript RSCRIPT] [--scaling]

A table is an `.npz` of `values` (a category is its level's position), a `test` mask and `columns`:
JSON with each one's `name`, `kind` (numeric, nominal or ordinal) and `levels`. The peers' scores
are read from the folder's `peers.csv`, unless `--rscript` reruns them. mice's chains are
independent, so its time for 20 imputations is taken to be 20 times that for one.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import rankfill as rf
from benchmarks.peers import ONE_THREAD

IMPUTATIONS = 20


def impute_in_r(rscript, method, tables, kinds, count=1):
    """(tables, count, rows, columns) copies of (tables, rows, columns), and the CPU seconds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kinds.txt").write_text("".join(f"{kind}\n" for kind in kinds))
        np.r_[tables.shape[:2], tables.mT.ravel()].tofile(folder / "tables.bin")
        command = [rscript, Path(__file__).with_suffix(".R"), folder, method, str(count)]
        subprocess.run(command, check=True, env=os.environ | ONE_THREAD)
        numbers = np.fromfile(folder / "filled.bin")
    return numbers[1:].reshape(len(tables), count, len(kinds), -1).mT, numbers[0]


def as_numbers(frame):
    """With a category as its level's position."""
    columns = (own.cat.codes if own.dtype == "category" else own for _, own in frame.items())
    return np.column_stack([own.to_numpy(float) for own in columns])


def total_distance(ones, others):
    """The sum over all pairs of rows, by matrix products, which are ten times faster than cdist."""
    ones = np.c_[-2 * ones, np.square(ones).sum(axis=1), np.ones(len(ones))]
    others = np.c_[others, np.ones(len(others)), np.square(others).sum(axis=1)].T.copy()
    blocks = np.array_split(ones, 1 + len(ones) // 16)
    return sum(np.sqrt(np.abs(block @ others)).sum() for block in blocks)


@dataclass
class Table:
    values: np.ndarray
    test: np.ndarray
    columns: list

    @classmethod
    def load(cls, path):
        file = np.load(path)
        return cls(file["values"].astype(float), file["test"], json.loads(str(file["columns"])))

    @property
    def training(self):
        return np.where(self.test, np.nan, self.values)

    @property
    def numeric(self):
        return np.array([column["kind"] == "numeric" for column in self.columns])

    def frame(self):
        def series(values, column):
            if column["kind"] == "numeric":
                return values
            codes = np.nan_to_num(values, nan=-1).astype(int)
            return pd.Categorical.from_codes(codes, column["levels"], column["kind"] == "ordinal")

        pairs = zip(self.training.T, self.columns, strict=True)
        return pd.DataFrame({column["name"]: series(values, column) for values, column in pairs})

    def errors(self, filled):
        """The RMSE of numbers in standard deviations, and the share of wrong categories."""
        gaps = (filled - self.values) / np.nanstd(self.training, axis=0).clip(1e-300)
        numbers, labels = gaps[self.test & self.numeric], gaps[self.test & ~self.numeric]
        rmse = np.sqrt(np.mean(numbers**2)) if len(numbers) else np.nan
        return rmse, np.mean(labels != 0) if len(labels) else np.nan

    def energy(self, imputed, other=None):
        """Székely's statistic between the true and the imputed rows.

        With an `other` imputation in the place of the truth, it is what sampling noise alone gives.
        """
        truth = np.where(np.isnan(self.values), imputed, self.values)
        truth = truth if other is None else np.where(self.test, other, truth)
        true, drawn = (
            np.column_stack(
                [
                    table[:, j] / truth[:, j].std()
                    if column["kind"] == "numeric"
                    else table[:, [j]] == np.arange(len(column["levels"]))
                    for j, column in enumerate(self.columns)
                ]
            )
            for table in (truth, imputed)
        )
        within = total_distance(true, true) + total_distance(drawn, drawn)
        return (total_distance(true, drawn) - within / 2) / len(true)

    def calibration(self, copies):
        """The randomised PIT's 90% coverage, and how many columns' means and commonest values'
        shares are, and could have been, within three standard errors of the truth."""
        rng, draws, truth = np.random.default_rng(0), copies[:, self.test], self.values[self.test]
        ties = rng.random(len(truth)) * ((draws == truth).sum(axis=0) + 1)
        pit = ((draws < truth).sum(axis=0) + ties) / (len(copies) + 1)
        ordered = np.array([column["kind"] != "nominal" for column in self.columns])
        inside = np.abs(pit - 0.5)[ordered[np.nonzero(self.test)[1]]] <= 0.45
        near = []
        for j, hidden in enumerate(self.test.T):
            draws, truth = copies[:, hidden, j], self.values[hidden, j]
            commonest = pd.Series(self.training[:, j]).mode()[0]
            pairs = [(draws == commonest, truth == commonest), (draws, truth)][: 1 + ordered[j]]
            for ours, true in pairs:
                error = true.std() * np.sqrt(1.25 / len(true)) + 1 / len(true) * (
                    true.dtype == bool
                )
                near.append(abs(ours.mean() - true.mean()) <= 3 * error)
        return inside.mean(), sum(near), len(near)


def ours(table, scored):
    frame, started = table.frame(), time.process_time()
    fit = rf.fit(frame, missing=(), workers=1, progress=False)
    fitted = time.process_time()
    filled = fit.completed()
    completed = time.process_time()
    copies = fit.imputations(IMPUTATIONS)
    seconds = completed - started, fitted - started + time.process_time() - completed
    copies = np.array([as_numbers(copy) for copy in copies])
    energy = np.mean([table.energy(copy) for copy in copies[:scored]]) if scored else np.nan
    floor = np.mean([table.energy(*copies[k :: IMPUTATIONS // 2]) for k in range(scored)] or np.nan)
    scores = *table.errors(as_numbers(filled)), energy, floor, *seconds, *table.calibration(copies)
    names = ["rmse", "wrong", "energy", "floor", "fill_s", "draw_s", "coverage", "near", "checked"]
    return dict(zip(names, scores, strict=True))


def peers(table, rscript):
    job = table.training[None], [column["kind"] for column in table.columns]
    (filled,), forest_seconds = impute_in_r(rscript, "missForest", *job)
    (drawn,), cart_seconds = impute_in_r(rscript, "cart", *job)
    scores = *table.errors(filled[0]), forest_seconds, table.energy(drawn[0]), cart_seconds
    names = ["missforest_rmse", "missforest_wrong", "missforest_s", "cart_energy", "cart_s"]
    return dict(zip(names, scores, strict=True))


def scaling(table, sizes):
    """Rows are resampled, with fresh holes and a little noise so that none repeats another."""
    rng = np.random.default_rng(0)
    for size in sizes:
        values = table.values[rng.integers(len(table.values), size=size)]
        values = values + table.numeric * rng.normal(size=values.shape) * np.nanstd(values, 0) / 10
        frame = Table(values, rng.random(values.shape) < 0.2, table.columns).frame()
        tracemalloc.start()
        started = time.process_time()
        rf.fit(frame, missing=(), workers=1, progress=False).completed()
        seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{size:,} rows: {seconds:.1f} CPU s, {peak / 1e6:,.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--rscript")
    parser.add_argument("--scored", type=int, default=5, help="imputations to find the energy of")
    parser.add_argument("--scaling", type=int, nargs="+", help="row counts, for the first table")
    arguments = parser.parse_args()
    names = arguments.tables or sorted(path.stem for path in arguments.folder.glob("*.npz"))
    tables = {name: Table.load(arguments.folder / f"{name}.npz") for name in names}
    for rows in (300, 2500):  # Loads the kernels.
        first = tables[names[0]]
        few = Table(first.values[:rows], first.test[:rows], first.columns).frame()
        rf.fit(few, missing=(), draws=20, workers=1, progress=False).imputations(1)
    if arguments.scaling:
        return scaling(tables[names[0]], arguments.scaling)

    scores = pd.DataFrame({name: ours(table, arguments.scored) for name, table in tables.items()}).T
    if arguments.rscript:
        theirs = pd.DataFrame(
            {name: peers(own, arguments.rscript) for name, own in tables.items()}
        ).T
    else:
        theirs = pd.read_csv(arguments.folder / "peers.csv", index_col=0).loc[names]
    ratios = (
        scores[["rmse", "wrong", "energy", "floor"]]
        / theirs[["missforest_rmse", "missforest_wrong", "cart_energy", "cart_energy"]].to_numpy()
    )
    scores = scores.join(ratios.add_suffix(" ÷ peer")).join(theirs[["missforest_s", "cart_s"]])
    print(scores.round(3).to_string())
    print(f"Geometric means: {np.exp(np.log(ratios).mean()).round(3).to_dict()}")
    totals = scores.sum()
    print(f"Fit and fill: {totals.missforest_s / totals.fill_s:.1f} times sooner than missForest")
    print(
        f"Fit and draws: {IMPUTATIONS * totals.cart_s / totals.draw_s:.0f} times sooner than mice"
    )
    print(f"Within three standard errors: {totals.near / totals.checked:.1%}")
    return None


if __name__ == "__main__":
    main()
