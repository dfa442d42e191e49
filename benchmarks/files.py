"""Speed of the command line's readers and writers.

python -m benchmarks.files large     # reading and writing about 100 MB, against pandas
python -m benchmarks.files scaling   # ten times the rows, the columns or the cells
python -m benchmarks.files long      # peak memory on a long Parquet file of 100M cells
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil
from scipy.io import mmwrite
from scipy.sparse import coo_array

from benchmarks.scale import in_fresh_process, long_tailed
from rankfill.files.document import Fills, Request
from rankfill.files.options import ReadOptions
from rankfill.files.reading import read_document


def table(rows, columns):
    """Rank 3 and noise, in mixed units, to three decimals, with 10% holes."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
    values = (values + 0.3 * rng.normal(size=values.shape) + 5) * np.geomspace(1, 100, columns)
    values[rng.random(values.shape) < 0.1] = np.nan
    return pl.DataFrame(
        values.round(3), [f"m{at}" for at in range(columns)], orient="row"
    ).fill_nan(None)


def triplets(rows, columns, cells):
    """About `cells` ratings in no order, with long-tailed rows and columns."""
    columns = dict(zip(("user", "item", "rating"), long_tailed(rows, columns, cells), strict=True))
    return pl.DataFrame(columns).sample(fraction=1, shuffle=True, seed=0)


def best(repeats, *works):
    """The least seconds that each work took, run by turns."""
    seconds = np.empty((repeats, len(works)))
    for repeat, at in np.ndindex(seconds.shape):
        started = time.perf_counter()
        works[at]()
        seconds[repeat, at] = time.perf_counter() - started
    return seconds.min(axis=0)


def writer(document, path):
    rng = np.random.default_rng(1)
    matrix = document.observations.dense()
    holes = np.isnan(matrix)
    matrix[holes] = rng.normal(50, 10, holes.sum())
    return matrix, lambda: document.write(path, Fills(matrix.view), Request())


def large(folder):
    frame = table(310_000, 50)
    named = frame.clone().insert_column(
        0, "site, " + pl.int_range(len(frame), eager=True).cast(pl.String)
    )
    cases = {
        "plain CSV": (frame, {}),
        "quoted labels": (named, {}),
        "decimal commas": (named, {"sep": ";", "decimal": ","}),
    }
    print(f"{'':16}{'MB':>6}{'read':>7}{'pandas':>7}{'write':>7}{'pandas':>7}")
    for name, (data, spelling) in cases.items():
        path = folder / "in.csv"
        data.write_csv(path, separator=spelling.get("sep", ","), decimal_comma=bool(spelling))
        print(f"{name:16}{path.stat().st_size / 1e6:6.0f}", *compare(path, spelling), sep="")


def compare(path, spelling):
    ours, theirs = lambda: read_document(path, ReadOptions()), lambda: pd.read_csv(path, **spelling)
    reads = best(2, ours, theirs)
    matrix, write = writer(ours(), path.with_stem("ours"))
    filled = theirs()
    filled.iloc[:, -matrix.shape[1] :] = matrix
    writes = best(1, write, lambda: filled.to_csv(path.with_stem("peer"), index=False, **spelling))
    return [f"{seconds:7.2f}" for seconds in (*reads, *writes)]


def save(frame, path, long):
    if path.suffix == ".npy":
        np.save(path, frame.to_numpy())
    elif path.suffix == ".mtx":
        *places, values = (column.to_numpy() for column in frame)
        mmwrite(path, coo_array((values, tuple(places))))
    elif path.suffix == ".xlsx":
        frame.to_pandas().to_excel(path, index=False)
    else:
        (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return best(3, lambda: read_document(path, ReadOptions(long=long)))[0]


def scaling(folder):
    """Seconds to read a file, and the factor by which ten times as much multiplies them."""
    for suffix, rows, columns in (
        (".csv", 2000, 500),
        (".parquet", 2000, 500),
        (".npy", 2000, 500),
        (".xlsx", 300, 60),
    ):
        shapes = ((rows, columns), (10 * rows, columns), (rows, 10 * columns))
        base, *more = (save(table(*shape), folder / f"in{suffix}", False) for shape in shapes)
        print(
            f"{suffix:14}{base:6.3f} s; rows {more[0] / base:4.1f}×, columns {more[1] / base:4.1f}×"
        )
    sizes = (
        (10**4, 3000, 500_000),
        (10**5, 3000, 500_000),
        (10**4, 30_000, 500_000),
        (10**4, 3000, 5_000_000),
    )
    frames = [triplets(*size) for size in sizes]
    for suffix in (".csv", ".parquet", ".mtx"):
        base, *more = (save(frame, folder / f"in{suffix}", True) for frame in frames)
        growth = len(frames[3]) / len(frames[0])
        print(
            f"long {suffix:9}{base:6.3f} s; rows {more[0] / base:4.1f}×, columns "
            f"{more[1] / base:4.1f}×, {growth:.1f} times the cells {more[2] / base:4.1f}×"
        )


def save_long(path):
    frame = triplets(480_000, 18_000, 10**8)
    frame[list(range(1000)), "rating"] = None
    frame.cast({"user": pl.Int64, "item": pl.Int64, "rating": pl.Float64}).write_parquet(path)


def rewrite_long(path):
    def report(what, started):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        held = psutil.Process().memory_info().rss
        seconds = time.perf_counter() - started
        print(f"{what}: {seconds:.1f} s, peak {peak / 1e9:.2f} GB, then {held / 1e9:.2f} GB held")

    started = time.perf_counter()
    document = read_document(path, ReadOptions(long=True))
    report(f"reading {document.observations.count:,} cells", started)
    started, fills = time.perf_counter(), Fills(None, lambda rows, cols: np.zeros(len(rows)))
    document.write(path.with_stem("out"), fills, Request())
    report("writing them with their holes filled", started)


def long(folder):
    """Without the fit, which `benchmarks.scale netflix` adds. A thousand lines lack their value."""
    in_fresh_process(save_long, folder / "in.parquet")
    in_fresh_process(rewrite_long, folder / "in.parquet")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (large, scaling, long)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[arguments.benchmark](Path(scratch))
