"""Placebo effects on real panels: `python -m benchmarks.effects DATA [--staggered]`.

DATA/panels holds prop99.csv, cps.csv and penn.csv, each with a line for a unit and a column for a
year. Each untreated unit in turn, the first 50 at most, is taken for treated in its last ten years.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import rankfill as rf


def placebos(panel):
    """(units, 3) each one's estimate, whether its 95% interval holds 0, and whether it warned."""
    found, last = [], np.arange(panel.shape[1]) >= panel.shape[1] - 10
    for unit in panel.index[:50]:
        effect = rf.effect(panel, np.outer(panel.index == unit, last))
        lower, upper = effect.interval()
        found.append((effect.estimate, lower <= 0 <= upper, bool(effect.warnings)))
    return np.array(found)


def staggered(rng, selection):
    """Whether the interval holds 0 when 15 of 40 units are chosen, partly by a factor's loading."""
    loadings, factors = rng.normal(size=(40, 2)), rng.normal(size=(2, 20)).cumsum(axis=1)
    noise = lfilter([1], [1, -0.5], rng.normal(size=(40, 20))) * rng.lognormal(0, 0.4, (40, 1))
    starts = np.full((40, 1), 20)
    chosen = np.argsort(rng.normal(selection * loadings[:, 0]))[:15]
    starts[chosen] = rng.choice([6, 9, 12, 15, 17], (15, 1))
    outcomes = rng.normal(0, 3, (40, 1)) + loadings @ factors + noise
    return rf.effect(outcomes, np.arange(20) >= starts).p_value > 0.05


def simulated():
    rng = np.random.default_rng(1)
    for selection in (0, 1):
        held = np.mean([staggered(rng, selection) for _ in range(150)])
        print(f"Staggered, selection {selection}: 95% intervals cover {held:.0%}")


def real(data):
    names, covered = ("prop99", "cps", "penn"), []
    panels = {name: pd.read_csv(data / f"panels/{name}.csv", index_col=0) for name in names}
    print("| Panel | RMSE | 95% coverage | Warned | CPU s each |")
    for name, panel in panels.items():
        start = time.process_time()
        errors, held, warned = placebos(panel.drop("California", errors="ignore")).T
        rmse, seconds = np.sqrt(np.mean(errors**2)), (time.process_time() - start) / len(errors)
        print(f"| {name} | {rmse:.4g} | {held.mean():.0%} | {warned.mean():.0%} | {seconds:.2f} |")
        covered += held.tolist()
    print(f"Coverage over all: {np.mean(covered):.1%}")
    sales = panels["prop99"]
    print(
        rf.effect(sales, np.outer(sales.index == "California", sales.columns.astype(int) >= 1989))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--staggered", action="store_true", help="simulate coverage instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rf.FitWarning)
    if options.staggered:
        simulated()
    else:
        real(options.data)
