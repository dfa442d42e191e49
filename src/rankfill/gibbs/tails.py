"""Heavy tails: each cell's variance is multiplied by one of a few numbers, in learned shares.

Unlike a Student t, this leaves the noise of the other cells normal when only a few are wild.
"""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs.state import Noise
from rankfill.kernels.cells import draw_classes
from rankfill.kernels.rows import Pattern
from rankfill.threads import Threads

VARIANCES = np.array([1, 6, 50, 1e3, 1e5, 1e9])
PRIOR_COUNTS = np.array([20, 1, 0.2, 0.1, 0.05, 0.05])
TAME_CLASSES = 3
"""Predictions leave out the later classes: they are errors that nobody wants imputed."""


def switch_on(noise: Noise, count: int, dtype: np.dtype[np.floating], *, wild: bool) -> None:
    prior = PRIOR_COUNTS if wild else PRIOR_COUNTS[:TAME_CLASSES]
    noise.shares, noise.cells = prior / prior.sum(), np.ones(count, dtype)


def update(
    noise: Noise, pattern: Pattern, residuals: Array, rng: np.random.Generator, threads: Threads
) -> None:
    """Draw each cell's class, then the shares."""
    assert noise.shares is not None
    assert noise.cells is not None
    cells, key = noise.cells, rng.integers(2**64, dtype=np.uint64)
    precisions = 1 / VARIANCES[: len(noise.shares)]
    heights = np.maximum(noise.shares, 1e-200) * np.sqrt(precisions)

    def work(rows: range) -> Array:
        data = (pattern.starts, pattern.others, residuals, noise.rows, noise.cols, noise.least)
        return draw_classes(*data, (rows.start, rows.stop), heights, precisions, key, cells)

    counts = sum(threads.map(work, pattern.blocks))
    noise.shares = rng.dirichlet(PRIOR_COUNTS[: len(heights)] + counts)


def are_heavy(squares: Array) -> bool:
    """Whether the mixture fits standardised squared residuals plainly better than a normal does."""
    scale, shares = 1.0, PRIOR_COUNTS / PRIOR_COUNTS.sum()
    edges = np.geomspace(1e-2, max(squares.max(), 1.0) * 1.01, 80)
    bins = np.searchsorted(edges, squares)
    counts = np.bincount(bins)
    means = np.bincount(bins, squares) / np.maximum(counts, 1)
    for _ in range(15):  # Expectation-maximisation, on binned squares.
        variances = scale * VARIANCES[:, None]
        joint = shares[:, None] * np.exp(-means / variances / 2) / np.sqrt(variances) + 1e-300
        members = joint / joint.sum(axis=0) * counts
        shares = members.sum(axis=1) / len(squares)
        scale = (members * means / VARIANCES[:, None]).sum() / len(squares) + 1e-12
    normal = -len(squares) * (1 + np.log(squares.mean() + 1e-12)) / 2
    return bool(counts @ np.log(joint.sum(axis=0)) - normal > 10 + 0.002 * len(squares))


def tame(shares: Array | None) -> Array:
    """(2, classes) the variances and chances that predictions use."""
    kept = np.ones(1) if shares is None else shares[:TAME_CLASSES]
    return np.stack([VARIANCES[: len(kept)], kept / kept.sum()])
