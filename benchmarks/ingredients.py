"""What each ingredient of the factor model contributes: the rise in error when it is taken out.

python -m benchmarks.ingredients DATA_FOLDER [--sets ...] [--draws N]
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import rankfill as rf
from benchmarks.sets import TABLES, load

# How each is taken out, and the finding by which a fit shows that it is in use.
REMOVALS = {
    "Noise by row and column": ({"uneven_noise": False}, "noise varies over"),
    "Heavy-tailed factors": ({"heavy_factors": False}, "units"),
    "Outliers": ({"heavy_noise": False}, "heavy tails"),
    "Mask regression": ({"mask": False}, "informed by the holes"),
    "Ordered axes": ({"ordered": (False, False)}, "ordered"),
    "Field": ({"field": False}, "local variation"),
    "Warps": ({"warps": False}, "warped"),
}


def scores(data, draws, **fixed):
    """The RMSE and the interval score, and the findings."""

    class Ablated(rf.Adaptive):
        def specification(self, cells):
            return replace(super().specification(cells), **fixed)

    fit, cells = rf.fit(data.training, Ablated(), draws=draws, workers=1), (data.rows, data.cols)
    errors = data.rmse(fit.predict(*cells)), data.interval_score(*fit.interval(*cells))
    return np.array(errors), fit.inference.findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=["ml100k", *TABLES])
    parser.add_argument("--draws", type=int, default=50)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rf.FitWarning)
    sets = {name: load(arguments.folder, name) for name in arguments.sets}
    whole = {name: scores(data, arguments.draws) for name, data in sets.items()}
    print("| Taken out | Change in RMSE, and in the interval score, where it was in use |")
    print("|---|---|")
    for ingredient, (fixed, finding) in REMOVALS.items():
        changes = []
        for name, (errors, findings) in whole.items():
            if findings.get(finding, "none") != "none":
                rmse, score = scores(sets[name], arguments.draws, **fixed)[0] / errors - 1
                changes.append(f"{name} {rmse:+.1%}, {score:+.1%}")
        print(f"| {ingredient} | {'; '.join(changes)} |", flush=True)


if __name__ == "__main__":
    main()
