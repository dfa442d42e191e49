"""Clustered or curved tables: the fill is blended with the experts', as held-out cells advise."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs.problem import Problem
from rankfill.models.adaptive import experts
from rankfill.threads import Threads

_WIDEST = 160
_FEWEST_LINES = 60
_GROUP_LINES = 3000
"""Longer tables are dealt at random into groups of this many lines, so that cost stays linear."""
EXPERTS_BEST = 0.08
"""Averaging other rows is never much more precise than this share of a column's spread."""
_FURTHEST = 3.0
"""An expert moves a cell by at most this many of the model's standard deviations."""
_LEAST_GAIN = 0.015
_BLENDS = np.array([(20 - a - b, a, b) for a in range(21) for b in range(21 - a)]) / 20


def is_eligible(problem: Problem) -> bool:
    short, long = sorted(problem.shape)
    fits = 2 <= short <= _WIDEST and long >= max(_FEWEST_LINES, 2 * short)
    return fits and problem.cells.density >= 0.4


def long_axis(problem: Problem) -> int:
    return int(problem.shape[1] > problem.shape[0])


def groups(problem: Problem, rng: np.random.Generator) -> list[Array]:
    length = max(problem.shape)
    return np.array_split(rng.permutation(length), -(-length // _GROUP_LINES))


def proposals(
    problem: Problem,
    means: Array,
    spreads: Array,
    parts: list[Array],
    rng: np.random.Generator,
    threads: Threads,
) -> Array:
    """(2, rows, columns) how far the neighbours and the forest would move each hole's mean.

    `means` and `spreads` are the model's (rows, columns) predictions. Only the lines in `parts` are
    looked at.
    """
    table, holes = means.astype(np.float32), problem.holes()
    # The experts measure distances, which one wild cell would swamp.
    table.ravel()[problem.places] = problem.values(table.dtype).clip(-12, 12)
    moves, axis = np.zeros((2, *problem.shape), np.float32), long_axis(problem)
    for lines in parts:
        part, unknown = (
            np.ascontiguousarray(np.moveaxis(each, axis, 0)[lines]) for each in (table, holes)
        )
        if unknown.any():
            np.moveaxis(moves, axis + 1, 1)[:, lines] = (
                experts.opinions(part, unknown, rng, threads) - part
            )
    moves *= spreads**2 / (spreads**2 + EXPERTS_BEST**2 / 4 * table.var(axis=0) + 1e-30)
    reach = _FURTHEST * spreads + 1e-30
    return np.asarray(reach * np.tanh(moves / reach), np.float32)


def weigh(errors: Array, moves: Array, monte_carlo_variance: float) -> Array | None:
    """(3,) weights of model, neighbours and forest; None unless a blend plainly gains.

    `errors` are the model's at held-out cells, and `moves` the (2, cells) proposals there. The
    weights are a posterior mean, under an even prior over blends.
    """
    count, errors = len(errors), np.vstack([errors, errors + moves])
    # A few large errors would otherwise decide alone.
    sizes = np.sqrt(np.mean(np.square(errors), axis=0)) + 1e-300
    tamed = errors * np.minimum(1, np.quantile(sizes, 0.98) / sizes)
    losses = np.einsum("bi,ij,bj->b", _BLENDS, tamed @ tamed.T / count, _BLENDS)
    # The short held-out run is noisier than the fit that it stands for.
    losses -= _BLENDS[:, 0] ** 2 * min(monte_carlo_variance, losses[0] / 10)
    losses = np.maximum(losses, 1e-300)
    gains = np.log(losses[0] / losses)
    chances = np.exp((gains - gains.max()) * count / 2)
    evidence = gains.max() * count / 2 + np.log(chances.mean())
    if gains.max() < _LEAST_GAIN or evidence < 0:
        return None
    return np.asarray(chances @ _BLENDS / chances.sum())
