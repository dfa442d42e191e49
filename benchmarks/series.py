"""Series in time: `python -m benchmarks.series DATA [--blackouts 50] [--saits PYTHON] [--year]`.

DATA/series holds etth1.npz and electricity.npz, with `values` (hours × series) and the masks
`points`, `runs` and `blackouts`; and aqi36.npz, with `values`, `hidden` and the scored `test`.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import rankfill as rf

DAY = 24
MINUTES = 525_600


def profile_and_lines(data, period):
    profile = pd.DataFrame(data).groupby(np.arange(len(data)) % period).transform("mean")
    return (profile + (data - profile).interpolate(limit_direction="both")).to_numpy()


def score(truth, hidden, scored, scales):
    """MAE of the fill and of the median, 90% coverage, the better profile's MAE, CPU seconds."""
    data, (rows, cols), start = (
        np.where(hidden, np.nan, truth),
        np.nonzero(scored),
        time.process_time(),
    )
    fit = rf.fit(data, workers=1)
    fills = fit.completed()[scored]
    seconds, (lower, upper), actual = (
        time.process_time() - start,
        fit.interval(rows, cols),
        truth[scored],
    )
    guesses = [fills, fit.quantile(0.5, rows, cols)]
    guesses += [profile_and_lines(data, period)[scored] for period in (DAY, 7 * DAY)]
    errors = np.mean(np.abs(guesses - actual) / scales[cols], axis=1)
    covered = np.mean((lower <= actual) & (actual <= upper))
    return errors[0], errors[1], covered, np.nanmin(errors[2:]), seconds


def show(name, figures):
    print("| {} | {:.4g} | {:.4g} | {:.1%} | {:.4g} | {:.1f} |".format(name, *figures), flush=True)


def scaled(truth, hidden):
    return score(truth, hidden, hidden, np.nanstd(np.where(hidden, np.nan, truth), axis=0))


def fresh_blackouts(truth, count, rng):
    """Days of all series, about a tenth of the steps at a time, until `count` have been scored."""
    each, figures = len(truth) // (10 * DAY), []
    while len(figures) * each < count:
        starts = 2 * DAY * rng.choice(np.arange(1, len(truth) // (2 * DAY) - 1), each, False)
        steps = (starts + rng.integers(DAY, size=each))[:, None] + np.arange(DAY)
        hidden = np.isin(np.arange(len(truth)), steps)[:, None] & np.ones(truth.shape, bool)
        figures.append(scaled(truth, hidden))
    return len(figures) * each, np.mean(figures, axis=0)


def saits(python, truth, hidden):
    data = np.where(hidden, np.nan, truth)
    centre, scale = np.nanmean(data, axis=0), np.nanstd(data, axis=0)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "data.npy", (data - centre) / scale)
        script = Path(__file__).with_name("series_saits.py").resolve()
        subprocess.run([python, "-I", script, path], check=True, capture_output=True, cwd=folder)
        found = np.load(path.with_suffix(".npz"))
        return np.abs(found["fills"] - (truth - centre) / scale)[hidden].mean(), found["seconds"]


def minutes(steps):
    """Twenty sensors with a daily cycle and shared drift; a tenth missing, and some whole hours."""
    rng, data = np.random.default_rng(0), np.empty((steps, 20))
    drift = lfilter([0.03], [1, -0.999], rng.normal(size=(steps, 3)), axis=0)
    for series in data.T:
        series[:] = drift @ rng.normal(size=3) + 0.2 * rng.normal(size=steps)
        series += np.sin(2 * np.pi * (np.arange(steps) / 1440 + rng.random()))
        series[rng.random(steps) < 0.1] = np.nan
    data[np.arange(steps) % 10_007 < 180] = np.nan
    frame = pd.DataFrame(data, pd.date_range("2023", periods=steps, freq="min"), copy=False)
    start = time.process_time()
    fit = rf.fit(frame, workers=1)
    fit.completed()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    seconds, cycles = time.process_time() - start, fit.inference.findings.get("cycles")
    print(f"{steps:,} minutes: {seconds:.1f} CPU s, peak {peak / 1e9:.2f} GB, cycles {cycles}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--blackouts", type=int, default=0, help="score so many fresh ones instead")
    parser.add_argument("--saits", metavar="PYTHON", help="run only SAITS, with this interpreter")
    parser.add_argument("--year", action="store_true", help="time a simulated year of minutes")
    options = parser.parse_args()
    rf.fit(np.where(np.arange(900) % 7, np.arange(900) % 24, np.nan).reshape(3, -1).T)
    if options.year:
        return [minutes(steps) for steps in (MINUTES // 10, MINUTES)]
    sets = {name: np.load(options.data / f"series/{name}.npz") for name in ("etth1", "electricity")}
    if options.saits:
        found = saits(options.saits, sets["etth1"]["values"], sets["etth1"]["points"])
        return print("SAITS on etth1, points: MAE {:.3f} in {:.0f} CPU s".format(*found))
    print("| Set | MAE | Of the median | 90% coverage | Profile + lines | CPU s |")
    for name, own in sets.items():
        if options.blackouts:
            count, figures = fresh_blackouts(
                own["values"], options.blackouts, np.random.default_rng(7)
            )
            show(f"{name}, {count} fresh blackouts", figures)
        for mask in () if options.blackouts else ("points", "runs", "blackouts"):
            show(f"{name}, {mask}", scaled(own["values"], own[mask]))
    if not options.blackouts:
        own = np.load(options.data / "series/aqi36.npz")
        show("aqi36", score(own["values"].astype(float), own["hidden"], own["test"], np.ones(36)))
    return None


if __name__ == "__main__":
    main()
