"""Figure 5: effective sample sizes of the paper's two samplers, and of the default one."""

from __future__ import annotations

import time

import numpy as np

import rankfill as rf
from experiments.datasets import NOISE
from experiments.study import BLUE, GREEN, ORANGE, Study, panels

_COLOURS = {"proximal": ORANGE, "svd": BLUE, "hmc": GREEN}


def run(study: Study) -> dict:
    shapes = [(6, 4)] if study.quick else [(10, 10), (25, 25), (75, 25)]
    draws, repeats = (200, 1) if study.quick else (10_000, 3)
    jobs = [
        (shape, sampler, draws, seed)
        for shape in shapes
        for sampler in _COLOURS
        for seed in range(repeats)
    ]
    results = np.reshape(study.map(_effective, jobs), (len(shapes), len(_COLOURS), repeats, 2))
    figure, (row,) = panels(1, 2, (4.4, 3))
    names = [f"{rows} × {columns}" for rows, columns in shapes]
    titles = (f"ESS in {draws:,} draws", "ESS per CPU second")
    for axes, title, values in zip(row, titles, np.moveaxis(results, -1, 0), strict=True):
        for place, (sampler, colour) in enumerate(_COLOURS.items()):
            centres = np.arange(len(shapes)) + 0.27 * (place - 1)
            axes.bar(
                centres, np.median(values[:, place], axis=1), 0.25, color=colour, label=sampler
            )
            axes.plot(centres, values[:, place], "k.", markersize=3)
        axes.set(title=title, yscale="log", xticks=range(len(shapes)), xticklabels=names)
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    study.save(figure, "figure-05")
    return {
        name: {
            sampler: dict(zip(titles, np.median(values, axis=0), strict=True))
            for sampler, values in zip(_COLOURS, by_sampler, strict=True)
        }
        for name, by_sampler in zip(names, results, strict=True)
    }


def _effective(shape: tuple[int, int], sampler: str, draws: int, seed: int) -> tuple[float, float]:
    """The median cell's bulk ESS on a noisy rank-1 normal product, and the same per second."""
    rng = np.random.default_rng(seed)
    data = rf.stats.normal_product(shape, rank=1).rvs(random_state=rng) + rng.normal(
        0, NOISE, shape
    )
    model = rf.NuclearNorm("paper", sampler, center=False)
    options = {"noise": NOISE, "chains": 1, "seed": seed, "workers": 1, "progress": False}
    rf.fit(data, model, draws=4, warmup=0, **options)  # Loads the kernels off the clock.
    start = time.process_time()
    fit = rf.fit(data, model, draws=draws, warmup=draws // 10, **options)
    size = float(np.median(fit.diagnostics.ess))
    return size, size / (time.process_time() - start)
