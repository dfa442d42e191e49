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

REMOVALS = {
    "Noise by row and column": {"uneven_noise": False},
    "Heavy-tailed factors": {"heavy_factors": False},
    "Outliers": {"heavy_noise": False},
    "Mask regression": {"mask": False},
    "Ordered axes": {"ordered": (False, False)},
    "Field": {"field": False},
    "Warps": {"warps": False},
}


def scores(data, draws, **fixed):
    class Ablated(rf.Adaptive):
        def specification(self, cells):
            return replace(super().specification(cells), **fixed)

    fit, cells = rf.fit(data.training, Ablated(), draws=draws, workers=1), (data.rows, data.cols)
    return data.rmse(fit.predict(*cells)), data.interval_score(*fit.interval(*cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=["ml100k", *TABLES])
    parser.add_argument("--draws", type=int, default=50)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rf.FitWarning)
    sets = [load(arguments.folder, name) for name in arguments.sets]
    whole = np.array([scores(data, arguments.draws) for data in sets])
    print("| Taken out | RMSE | Most | Interval score | Most |\n|---|---|---|---|---|")
    for name, fixed in REMOVALS.items():
        ratios = np.array([scores(data, arguments.draws, **fixed) for data in sets]) / whole
        cells = [
            f"{np.exp(np.log(each).mean()) - 1:+.1%} | {each.max() - 1:+.1%} "
            f"({arguments.sets[each.argmax()]})"
            for each in ratios.T
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
