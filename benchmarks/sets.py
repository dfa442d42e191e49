"""Data sets with fixed splits, and their scores.

A ratings file holds `row`, `col`, `value`, `shape` and a `test` mask over the cells. A table holds
`values`, with NaN where the source has none, and a `test` mask; its errors are divided by each
column's standard deviation in training.
"""

from dataclasses import dataclass

import numpy as np

import rankfill as rf

RATINGS = ("ml100k", "ml1m", "jester5k")
TABLES = (
    "bfi",
    "tissue",
    "meats",
    "cigar",
    "breast_cancer",
    "wine",
    "digits",
    "hangzhou",
    "birmingham",
)


@dataclass
class DataSet:
    training: object
    """A table with NaN, or `rf.Cells`."""
    rows: np.ndarray
    cols: np.ndarray
    truth: np.ndarray
    unit: np.ndarray
    """What each test cell's error is divided by."""

    def rmse(self, predictions):
        return float(np.sqrt(np.mean(((predictions - self.truth) / self.unit) ** 2)))

    def coverage(self, lower, upper):
        return float(np.mean((lower <= self.truth) & (self.truth <= upper)))

    def interval_score(self, lower, upper, level=0.9):
        """Gneiting and Raftery's."""
        missed = np.maximum(lower - self.truth, 0) + np.maximum(self.truth - upper, 0)
        return float(np.mean((upper - lower + 2 / (1 - level) * missed) / self.unit))


def table_split(values, test):
    training = np.where(test, np.nan, values)
    rows, cols = np.nonzero(test)
    spreads = np.nanstd(training, axis=0)
    return DataSet(training, rows, cols, values[test], np.where(spreads > 0, spreads, 1)[cols])


def load(folder, name):
    file = np.load(folder / f"{name}.npz")
    test = file["test"]
    if "values" in file:
        return table_split(file["values"], test)
    rows, cols, values = file["row"], file["col"], file["value"].astype(float)
    training = rf.Cells(
        rows[~test], cols[~test], values[~test], shape=tuple(file["shape"].tolist())
    )
    return DataSet(training, rows[test], cols[test], values[test], np.ones(test.sum()))
