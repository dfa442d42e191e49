"""How time and memory follow the size of the job and the number of cores.

python -m benchmarks.scale netflix [--cells 1e8] [--via python cli]
python -m benchmarks.scale cores [--data FOLDER] [--only chain stack]
python -m benchmarks.scale growth [--only MODEL ...]
"""

import argparse
import io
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


def write_parquet(path, count):
    import polars as pl

    shrink = np.sqrt(count / NETFLIX[2])  # Keeps the density.
    triplets = long_tailed(int(NETFLIX[0] * shrink), int(NETFLIX[1] * shrink), count)
    pl.DataFrame(dict(zip(("user", "item", "rating"), triplets, strict=True))).write_parquet(path)
    return len(triplets[0])


def fit_parquet(path, via, draws, warmup):
    """Seconds in all, seconds a sweep, and peak bytes. The caller keeps its own copy throughout."""
    warnings.simplefilter("ignore", rf.FitWarning)
    record, started = time_sweeps(), time.perf_counter()
    if via == "python":
        import polars as pl

        triplets = [column.to_numpy() for column in pl.read_parquet(path)]
        fit = rf.fit(rf.Cells(*triplets), rf.Adaptive(rank=32), draws=draws, warmup=warmup)
        fit.interval(triplets[0][:1_000_000], triplets[1][:1_000_000], of="signal")
    else:
        from rankfill.cli import main

        arguments = ["complete", path, "--long", "--save", path.with_suffix(".rankfill")]
        arguments += ["--rank", 32, "--draws", draws, "--warmup", warmup]
        with redirect_stdout(io.StringIO()):
            assert main(list(map(str, arguments))) == 0
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return time.perf_counter() - started, per_sweep(record), peak


def netflix(options):
    print("via       cells        seconds   ns a cell a sweep   peak GB")
    for count in (int(options.cells) // 10, int(options.cells)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "ratings.parquet"
            cells = in_fresh_process(write_parquet, path, count)
            for via in options.via:
                lengths = (options.draws, options.warmup)
                total, sweep, peak = in_fresh_process(fit_parquet, path, via, *lengths)
                line = (
                    f"{via:8}{cells:12,}{total:10.1f}{1e9 * sweep / cells:20.1f}{peak / 1e9:10.2f}"
                )
                print(line, flush=True)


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


def one_chain(workers):
    warnings.simplefilter("ignore", rf.FitWarning)
    cells = rf.Cells(*long_tailed(70_000, 10_000, 5_000_000))
    record, options = time_sweeps(), {"chains": 1, "draws": 30, "warmup": 0, "workers": workers}
    total = seconds_of(lambda: rf.fit(cells, rf.Adaptive(rank=32), **options))[0]
    return total, per_sweep(record)


def one_stack(workers, folder, model):
    from joblib.externals.loky import get_reusable_executor

    warnings.simplefilter("ignore", rf.FitWarning)
    stack, options = photographs(folder, 100), {"noise": 0.1, "workers": workers}
    total, fits = seconds_of(lambda: rf.fit_many(stack, getattr(rf, model)(), **options))
    assert all(fits)
    get_reusable_executor().shutdown()  # Else this process would wait for its idle workers.
    return total


def cores(options):
    def show(name, one, two):
        print(f"{name:38}{one:9.3f} s{two:9.3f} s{one / two:8.2f}×", flush=True)

    print(f"{'':38}   one core  two cores")
    if "chain" in options.only:
        totals, sweeps = zip(*(in_fresh_process(one_chain, n) for n in (1, 2)), strict=True)
        show("one chain on 5M cells, a sweep", *sweeps)
        show("the same, rf.fit with 30 draws", *totals)
    if "stack" in options.only:
        times = [in_fresh_process(one_stack, n, options.data, options.model) for n in (1, 2)]
        show(f"100 photographs, {options.model}", *times)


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
    large, paired, tenfold = (commands.add_parser(job.__name__) for job in (netflix, cores, growth))
    large.set_defaults(run=netflix)
    large.add_argument("--cells", type=float, default=NETFLIX[2], help="a tenth of it runs too")
    large.add_argument("--via", nargs="+", default=["python", "cli"], choices=["python", "cli"])
    large.add_argument("--draws", type=int, default=12)
    large.add_argument("--warmup", type=int, default=2)
    paired.set_defaults(run=cores)
    paired.add_argument("--data", type=Path, help="a folder with photos.npz")
    paired.add_argument("--model", default="Adaptive", help="for the stack")
    paired.add_argument("--only", nargs="+", default=["chain", "stack"])
    tenfold.set_defaults(run=growth)
    tenfold.add_argument("--only", nargs="+", default=[*GROWTH, "LowRankImputer"])
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
