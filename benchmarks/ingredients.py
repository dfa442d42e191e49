"""What each ingredient of `Adaptive` contributes: the rise in error when it alone is taken out.

python -m benchmarks.ingredients DATA_FOLDER [--sets ...]
"""

import argparse
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

import rankfill as rf
from benchmarks.sets import TABLES, load


def never(*_, **__):
    return False


# What replaces each ingredient, and the options that go with that.
REMOVALS = {
    "Noise by row and column": ({"gibbs.noise._LEAST_SHAPES": (np.inf, np.inf)}, {}),
    "Heavy-tailed factors": ({"gibbs.prior._LEAST_SHAPE": np.inf}, {}),
    "Heavy-tailed noise": ({"gibbs.tails.are_heavy": never}, {}),
    "Which cells are observed": ({"gibbs.exposure.is_informative": never}, {}),
    "Ordered axes": ({}, {"ordered": "none"}),
    "Local variation": ({"gibbs.smoothness.review_field": never}, {}),
    "Warps": ({"models.adaptive.frames.warped_frame": lambda *_: None}, {}),
    "Neighbours and forest": ({"models.adaptive.blend.is_eligible": never}, {}),
    "Ranges and levels": ({}, {"bounds": None}),
}


def scores(data, **options):
    fit = rf.fit(data.training, rf.Adaptive(**options), workers=1)
    cells = (data.rows, data.cols)
    return data.rmse(fit.predict(*cells)), data.interval_score(*fit.interval(*cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=["ml100k", *TABLES])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rf.FitWarning)
    sets = [load(arguments.folder, name) for name in arguments.sets]
    whole = np.array([scores(data) for data in sets])
    print("| Taken out | RMSE | Most | Interval score | Most |\n|---|---|---|---|---|")
    for name, (replacements, options) in REMOVALS.items():
        with ExitStack() as stack:
            for target, replacement in replacements.items():
                stack.enter_context(patch(f"rankfill.{target}", replacement))
            ratios = np.array([scores(data, **options) for data in sets]) / whole
        cells = [
            f"{np.exp(np.log(each).mean()) - 1:+.1%} | {each.max() - 1:+.1%} "
            f"({arguments.sets[each.argmax()]})"
            for each in ratios.T
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
