"""Where nuclear-norm minimisation recovers a random low-rank matrix, by rank and observed share."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from experiments.study import BLUE, ORANGE, Study, panels
from rankfill import convex

RECOVERED = 1e-3
"""The relative error under which Candès and Recht count a matrix as recovered."""


def recovered_share(side: int, rank: int, count: int, trials: int) -> float:
    """The share of Gaussian products that `convex.exact` recovers from `count` random cells."""
    successes = 0
    for trial in range(trials):
        rng = np.random.default_rng([rank, count, trial])
        truth = rng.standard_normal((side, rank)) @ rng.standard_normal((rank, side))
        data = truth.copy()
        data.flat[rng.choice(side * side, side * side - count, replace=False)] = np.nan
        # A loose answer whose norm is already under the truth's proves that recovery fails, and
        # those are the problems that are slow to solve tightly.
        solution = convex.exact(data, tol=1e-2)
        if solution.objective / (1 - solution.gap) >= convex.nuclear_norm(truth):
            solution = convex.exact(data, tol=1e-5, max_iterations=1000)
            error = np.linalg.norm(solution.dense() - truth) / np.linalg.norm(truth)
            successes += bool(error < RECOVERED)
    return successes / trials


def run(output: Path, quick: bool = False) -> Path:
    """Draw phase_transition.png into `output`, and return its path."""
    side, trials, steps = (20, 2, 6) if quick else (40, 10, 19)
    ranks = np.arange(1, side // 2 + 1, 2 if quick else 1)
    fractions = np.linspace(0.05, 0.95, steps)
    jobs = [(side, int(r), round(p * side**2), trials) for r in ranks for p in fractions]
    study = Study(output, quick, workers=1 if quick else -1)
    shares = np.reshape(study.map(recovered_share, jobs), (len(ranks), steps))

    figure, grid = panels(1, 1, size=(6.4, 4.8))
    axes = grid[0, 0]
    mesh = axes.pcolormesh(fractions, ranks, shares, cmap="gray", vmin=0, vmax=1, shading="nearest")
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    smooth = np.linspace(0, side, 400)
    freedom = smooth * (2 * side - smooth) / side**2
    axes.plot(freedom, smooth, color=ORANGE, label="as many cells as degrees of freedom")
    axes.plot(3 * freedom, smooth, color=BLUE, label="three times as many")
    axes.set(xlabel="observed fraction", ylabel="rank", yticks=ranks[::2])
    axes.set_title(f"Exact recovery of {side} × {side} matrices")
    axes.legend(loc="upper left", framealpha=1)
    figure.colorbar(mesh, label=f"share of {trials} trials recovered")
    study.save(figure, "phase_transition")
    return output / "phase_transition.png"
