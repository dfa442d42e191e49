"""The README's picture: the default model on a photograph with half of its pixels missing."""

from __future__ import annotations

import numpy as np

import rankfill as rf
from experiments.datasets import red_channel, sample_path
from experiments.study import Study, panels, show_image


def run(study: Study) -> dict:
    side = 24 if study.quick else 256
    clean = red_channel(sample_path("camera.png"), side)
    data = np.where(np.random.default_rng(0).random(clean.shape) < 0.5, clean, np.nan)
    ((completed, lower, upper),) = study.map(_fill, [(data, study.quick)])

    figure, ((before, after, doubt),) = panels(1, 3, (3, 3.4))
    show_image(before, data, "Half of the pixels missing")
    show_image(after, completed, "rf.fit(data).completed()")
    holes, widths = np.isnan(data), upper - lower
    show_image(
        doubt, widths, "Width of the 90% interval", cmap="magma", vmax=np.quantile(widths, 0.995)
    )
    study.save(figure, "before-after")
    return {
        "RMSE in the holes": np.sqrt(np.mean((completed - clean)[holes] ** 2)),
        "coverage": np.mean(((lower <= clean) & (clean <= upper))[holes]),
    }


def _fill(data: np.ndarray, quick: bool) -> tuple[np.ndarray, ...]:
    fit = rf.fit(data, progress=False, **({"draws": 20, "warmup": 20} if quick else {}))
    return fit.completed(), *fit.interval()
