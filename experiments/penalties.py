"""Figures 4, 6, 7 and 12: the learned λ beside a grid of fixed ones, on photographs."""

from __future__ import annotations

import numpy as np

from experiments.datasets import Photo
from experiments.methods import Outcome, paper_model, solve
from experiments.study import BLUE, GREEN, ORANGE, Study, panels, show_image

_GRID = np.geomspace(0.01, 100, 10)
_DRAWS = 300  # Fixed, so that every point of a curve has about the same Monte Carlo error.
_OF_FIGURE_12 = 7  # The place in the grid of λ = 12.9.


def run(study: Study, photos: list[Photo]) -> dict:
    grid = _GRID[[5, _OF_FIGURE_12]] if study.quick else _GRID
    models = [*(paper_model(float(penalty)) for penalty in grid), paper_model()]
    findings = {}
    for task, name in (("denoising", "figure-06"), ("completion", "figure-07")):
        jobs = [
            (model, photo, task, study.quick, False, _DRAWS) for photo in photos for model in models
        ]
        outcomes = np.reshape(study.map(solve, jobs), (len(photos), len(models)))
        findings[task] = _error_curves(study, name, task, grid, photos, outcomes)
    _examples(study, grid, photos, outcomes)
    return findings


def _error_curves(
    study: Study, name: str, task: str, grid: np.ndarray, photos: list[Photo], outcomes: np.ndarray
) -> dict:
    """`outcomes` is (photos, fixed penalties and then the learned one)."""
    errors = np.vectorize(lambda outcome: outcome.mse)(outcomes)
    learned = np.array([outcome.penalty for outcome in outcomes[:, -1]])
    naive = np.array([_naive_error(photo, task) for photo in photos])
    groups = np.array([photo.group for photo in photos])
    names = list(dict.fromkeys(groups.tolist()))
    columns = min(4, len(names))
    figure, grid_of_axes = panels(-(-len(names) // columns), columns, (2.7, 2.9))
    for axes in grid_of_axes.flat[len(names) :]:
        axes.set_axis_off()
    for axes, group in zip(grid_of_axes.flat, names, strict=False):
        own = groups == group
        *fixed, adaptive = errors[own].mean(axis=0)
        axes.semilogx(grid, fixed, "o-", color=BLUE, markersize=3, label="fixed λ")
        axes.axhline(adaptive, color=GREEN, linestyle="--", label="learned λ")
        axes.plot(learned[own].mean(), adaptive, "D", color=GREEN)
        label = "noisy pixels" if task == "denoising" else "mean in the holes"
        axes.axhline(naive[own].mean(), color=ORANGE, linestyle=":", label=label)
        axes.set_title(group, parse_math=False)
        axes.set(xlabel="λ", ylim=(0, 2 * max(adaptive, naive[own].mean())))
    grid_of_axes[0, 0].set_ylabel(f"MSE, {task}")
    handles = grid_of_axes[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    study.save(figure, name)

    def summary(own: np.ndarray) -> dict:
        *fixed, adaptive = errors[own].mean(axis=0)
        return {
            "learned λ": learned[own].mean(),
            "best fixed λ": grid[np.argmin(fixed)],
            "MSE, learned": adaptive,
            "MSE, best fixed": min(fixed),
            "MSE, naive": naive[own].mean(),
        }

    return {group: summary(groups == group) for group in names} | {
        "all images": summary(np.ones(len(photos), bool)),
        "learned over best fixed MSE, by image": sorted(errors[:, -1] / errors[:, :-1].min(axis=1)),
        "share converged, by λ": np.vectorize(lambda o: o.converged)(outcomes)
        .mean(axis=0)
        .tolist(),
    }


def _naive_error(photo: Photo, task: str) -> float:
    data = photo.data(task)
    return np.mean((np.nan_to_num(data, nan=np.nanmean(data)) - photo.clean) ** 2)


def _examples(study: Study, grid: np.ndarray, photos: list[Photo], outcomes: np.ndarray) -> None:
    groups = [photo.group for photo in photos]
    firsts = [groups.index(group) for group in dict.fromkeys(groups)]
    single = firsts[min(1, len(firsts) - 1)]
    best = int(np.argmin([outcome.mse for outcome in outcomes[single, :-1]]))
    printed = grid.tolist().index(_GRID[_OF_FIGURE_12])
    for name, shown, place in (("figure-04", [single], best), ("figure-12", firsts, printed)):
        figure, rows = panels(len(shown), 4, (2.1, 2.55))
        for row, index in zip(rows, shown, strict=True):
            _example(row, photos[index], grid[place], outcomes[index, place], outcomes[index, -1])
        study.save(figure, name)


def _example(row, photo: Photo, penalty: float, fixed: Outcome, learned: Outcome) -> None:
    show_image(row[0], photo.clean, "original")
    show_image(row[1], photo.data("completion"), "noisy, half missing")
    show_image(row[2], fixed.estimate, f"fixed λ = {penalty:.3g}")
    show_image(row[3], learned.estimate, f"learned λ = {learned.penalty:.2g}")
    for axes, outcome in ((row[2], fixed), (row[3], learned)):
        axes.set_xlabel(f"RMSE {outcome.mse**0.5:.3f}")
