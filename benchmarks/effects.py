"""Placebo effects on real panels: `python -m benchmarks.effects DATA`.

DATA/panels holds prop99.csv, cps.csv and penn.csv, each with a line for a unit and a column for a
year. Each untreated unit in turn, the first 50 at most, is taken for treated in its last ten years.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import rankfill as rf


def placebos(panel):
    """(units, 3) each one's estimate, whether its 95% interval holds 0, and whether it warned."""
    found, last = [], np.arange(panel.shape[1]) >= panel.shape[1] - 10
    for unit in panel.index[:50]:
        effect = rf.effect(panel, np.outer(panel.index == unit, last))
        lower, upper = effect.interval()
        found.append((effect.estimate, lower <= 0 <= upper, bool(effect.warnings)))
    return np.array(found)


def main(data):
    warnings.simplefilter("ignore", rf.FitWarning)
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
    main(Path(sys.argv[1]))
