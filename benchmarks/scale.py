"""How time and memory follow the size of the job and the number of cores.

python -m benchmarks.scale netflix [--cells 1e8] [--via python cli] [--workers 1 2]
python -m benchmarks.scale stack [--data FOLDER]
python -m benchmarks.scale growth [--only MODEL ...]
"""

import argparse
import io
import itertools
import multiprocessing
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import rankfill as rf
from rankfill.mcmc import legs

NETFLIX = (480_000, 18_000, 100_000_000)


def long_tailed(height, width, count, rank=32, seed=0):
    """About `count` triplets of a noisy low-rank matrix, column after column."""
    rng = np.random.default_rng(seed)
    activity = np.cumsum(rng.lognormal(0, 1.1, height))
    popularity = np.sort(rng.lognormal(0, 1.6, width))[::-1]
    rest = np.cumsum(popularity[::-1])[::-1]
    left = rng.standard_normal((height, rank), np.float32) / np.float32(np.sqrt(rank))
    rows, cols, values = (np.empty(count + width, kind) for kind in ("i4", "i4", "f4"))
    filled = 0
    for place, column in enumerate(rng.permutation(width)):
        wanted = int(np.clip((count - filled) * popularity[place] / rest[place], 1, height))
        points = (np.arange(wanted) + rng.random(wanted)) * (activity[-1] / wanted)
        raters = activity.searchsorted(points).clip(max=height - 1)
        raters = raters[np.diff(raters, prepend=-1) > 0]
        part = slice(filled, filled + len(raters))
        signal = left[raters] @ rng.standard_normal(rank, np.float32)
        rows[part], cols[part] = raters, column
        values[part] = 3.6 + 0.6 * signal + 0.8 * rng.standard_normal(len(raters), np.float32)
        filled = part.stop
    return rows[:filled], cols[:filled], values[:filled]


def time_sweeps():
    """From now on, a list that gains (seconds, steps) for each sampling leg of each chain."""
    record, advance = [], legs.advance

    def timed_advance(sampler, chain, leg, threads):
        started = time.perf_counter()
        outcome = advance(sampler, chain, leg, threads)
        if leg.stage == "sample":
            record.append((time.perf_counter() - started, outcome.steps))
        return outcome

    legs.advance = timed_advance
    return record


def per_sweep(record):
    seconds, steps = np.sum(record, axis=0)
    return seconds / steps


def seconds_of(work, clock=time.perf_counter):
    started = clock()
    result = work()
    return clock() - started, result


def cpu_seconds_of(work):
    """The best of three, if a run is short enough for a few page faults to matter."""
    seconds, result = seconds_of(work, time.process_time)
    repeats = [seconds_of(work, time.process_time)[0] for _ in range(2 * (seconds < 0.4))]
    return min([seconds, *repeats]), result


def in_fresh_process(work, *arguments):
    """Peak memory can only be read for a whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def write_parquet(folder, count, rank):
    """The training cells as a partition, and one cell in a thousand to test on."""
    import polars as pl

    shrink = count / NETFLIX[2]  # Keeps the cells that a row has.
    shape = int(NETFLIX[0] * shrink), int(NETFLIX[1] * np.sqrt(shrink))
    triplets = long_tailed(*shape, int(count * 1.001), rank)
    frame = pl.DataFrame(dict(zip(("user", "item", "rating"), triplets, strict=True)))
    tested = pl.int_range(pl.len()) % 1000 == 0
    (folder / "ratings").mkdir()
    frame.filter(~tested).write_parquet(folder / "ratings" / "0.parquet")
    frame.filter(tested).write_parquet(folder / "test.parquet")


def fit_parquet(folder, via, workers):
    """A line of figures. In Python, the caller keeps its own copy of the cells throughout."""
    import polars as pl

    record, started = time_sweeps(), time.perf_counter()
    if via == "python":
        triplets = [column.to_numpy() for column in pl.read_parquet(folder / "ratings")]
        fit = rf.fit(rf.Cells(*triplets), workers=workers)
    else:
        from rankfill.cli import main

        arguments = ["complete", folder / "ratings", "--long", "--save", folder / "fit"]
        with redirect_stdout(io.StringIO()):
            assert main([*map(str, arguments), f"--workers={workers}"]) == 0
    total, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    fit = fit if via == "python" else rf.load(folder / "fit")
    *cells, truth = (column.to_numpy() for column in pl.read_parquet(folder / "test.parquet"))
    lower, upper = fit.interval(*cells, level=0.9, unseen="prior")
    error = np.sqrt(np.mean((fit.predict(*cells, unseen="prior") - truth) ** 2))
    return (
        f"{fit.observations.count:,} cells by {via} on {workers}: {total:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB, "
        f"{per_sweep(record):.3f} s a sweep, {sum(steps for _, steps in record)} draws, "
        f"rank {fit.rank}, converged {fit.diagnostics.converged}, RMSE {error:.4f}, "
        f"90% coverage {np.mean((lower <= truth) & (truth <= upper)):.1%}"
    )


def netflix(options):
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(write_parquet, Path(folder), int(options.cells), options.rank)
        for via, workers in itertools.product(options.via, options.workers):
            print(in_fresh_process(fit_parquet, Path(folder), via, workers), flush=True)


def photographs(folder, count):
    """Half-observed noisy copies of the folder's photographs, or of tiles of scikit-image's."""
    if folder is None:
        from skimage.data import camera

        tiles = (camera()[:480:2, :480:2] / 255).reshape(4, 60, 4, 60)
        clean = tiles.swapaxes(1, 2).reshape(16, 60, 60)
    else:
        clean = np.load(folder / "photos.npz")["clean"]
    rng, stack = np.random.default_rng(0), clean[np.arange(count) % len(clean)]
    return np.where(rng.random(stack.shape) < 0.5, rng.normal(stack, 0.1), np.nan)


def one_stack(workers, folder, model):
    from joblib.externals.loky import get_reusable_executor

    warnings.simplefilter("ignore", rf.FitWarning)
    stack, options = photographs(folder, 100), {"noise": 0.1, "workers": workers}
    total, fits = seconds_of(lambda: rf.fit_many(stack, getattr(rf, model)(), **options))
    assert all(fits)
    get_reusable_executor().shutdown()  # Else this process would wait for its idle workers.
    return total


def stack(options):
    one, two = (in_fresh_process(one_stack, n, options.data, options.model) for n in (1, 2))
    print(f"100 photographs: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f}×")


# For each model: its options, its base shape, and the base share of cells observed.
GROWTH = {
    "Adaptive": ({"rank": 8}, (2000, 500), 0.05),
    "NormalProduct": ({"rank": 8}, (2000, 500), 0.05),
    "SoftImpute": ({}, (1000, 300), 0.08),
    "NuclearNorm": ({}, (60, 60), 0.08),
    "Shrinkage": ({}, (300, 300), 1.0),
}


def noisy_low_rank(shape, density, rank=4):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return np.where(rng.random(shape) < density, rng.normal(data, 0.5), np.nan)


def costs(name, shape, density, folder):
    """CPU seconds for each job on one core. Samplers make a fixed number of draws."""
    data, model = noisy_low_rank(shape, density), getattr(rf, name)(**GROWTH[name][0])
    samples = name not in ("SoftImpute", "Shrinkage")
    options = {"draws": 30, "warmup": 20, "noise": 0.5} if samples else {}
    times = {}
    times["fit"], fit = cpu_seconds_of(lambda: rf.fit(data, model, workers=1, **options))
    times["completed"] = cpu_seconds_of(fit.completed)[0]
    if samples:
        cells = np.random.default_rng(0).integers(shape, size=(100_000, 2)).T
        times["interval, 1e5 cells"] = cpu_seconds_of(lambda: fit.interval(*cells, of="signal"))[0]
    times["save"] = cpu_seconds_of(lambda: fit.save(folder / "fit"))[0]
    times["load"] = cpu_seconds_of(lambda: rf.load(folder / "fit"))[0]
    return times


def imputer_costs(shape, density):
    imputer = rf.LowRankImputer().fit(noisy_low_rank((300, shape[1]), 0.8))
    data = noisy_low_rank(shape, density)
    return {"transform": cpu_seconds_of(lambda: imputer.transform(data))[0]}


def growth(options):
    warnings.simplefilter("ignore", rf.FitWarning)
    print(f"{'':36}   base  10× rows  10× columns  10× cells")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            _, (height, width), density = GROWTH.get(name, (None, (10_000, 20), 0.08))
            cases = [((height, width), density)] * 2  # The first run pays for imports.
            cases += [((10 * height, width), density), ((height, 10 * width), density)]
            cases += [((height, width), 10 * density)] * (density < 1)
            _, base, *larger = (
                costs(name, *case, Path(folder)) if name in GROWTH else imputer_costs(*case)
                for case in cases
            )
            for job, seconds in base.items():
                ratios = "".join(f"{times[job] / seconds:10.1f}×" for times in larger)
                print(f"{name:15}{job:20}{seconds:7.3f} s{ratios}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    large, paired, tenfold = (commands.add_parser(job.__name__) for job in (netflix, stack, growth))
    large.set_defaults(run=netflix)
    large.add_argument("--cells", type=float, default=NETFLIX[2])
    large.add_argument("--rank", type=int, default=32, help="of the signal; the fit is not told")
    large.add_argument("--via", nargs="+", default=["python"], choices=["python", "cli"])
    large.add_argument("--workers", type=int, nargs="+", default=[2])
    paired.set_defaults(run=stack)
    paired.add_argument("--data", type=Path, help="a folder with photos.npz")
    paired.add_argument("--model", default="Adaptive")
    tenfold.set_defaults(run=growth)
    tenfold.add_argument("--only", nargs="+", default=[*GROWTH, "LowRankImputer"])
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
