"""Clustered or curved tables: the fill is blended with the experts', as held-out cells advise."""

import copy
from dataclasses import replace

import numpy as np

from rankfill.arrays import Array
from rankfill.estimates.factors import Correction, FactorPosterior
from rankfill.estimates.frame import Frame
from rankfill.estimates.scale import Scale
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.models.adaptive import experts, trial
from rankfill.threads import Threads

_WIDEST = 160
_FEWEST_LINES = 60
_GROUP_LINES = 3000
"""Longer tables are dealt at random into groups of this many lines, so that cost stays linear."""
_LEAST_GAIN = 0.015
_BLENDS = np.array([(20 - a - b, a, b) for a in range(21) for b in range(21 - a)]) / 20


def is_eligible(problem: Problem) -> bool:
    short, long = sorted(problem.shape)
    fits = 2 <= short <= _WIDEST and long >= max(_FEWEST_LINES, 2 * short)
    return fits and 0.4 <= problem.cells.density < 1 and not len(problem.censored)


def blended(
    posterior: FactorPosterior,
    problem: Problem,
    state: State,
    rng: np.random.Generator,
    threads: Threads,
) -> tuple[FactorPosterior, Array | None]:
    """The corrected posterior, and the (3,) weights of model, neighbours and forest if it is one."""
    axis = int(problem.shape[1] > problem.shape[0])
    length = problem.shape[axis]
    groups = np.array_split(rng.permutation(length), -(-length // _GROUP_LINES))
    holes = ~problem.on_grid(np.ones(problem.cells.count, bool))
    table = _latent_means(posterior).astype(np.float32)
    # The experts measure distances, which one wild cell would swamp.
    table.ravel()[problem.places] = problem.values(np.dtype(np.float32)).clip(-12, 12)

    def consult(filled: Array, hidden: Array, lines: Array) -> Array:
        part, unknown = (np.moveaxis(each, axis, 0)[lines] for each in (filled, hidden))
        return experts.opinions(np.ascontiguousarray(part), unknown, rng, threads)

    positions = (problem.cells.rows, problem.cells.cols)
    split = trial.Split.among(np.flatnonzero(np.isin(positions[axis], groups[0])), problem, rng)
    held = trial.resume(problem, split, copy.deepcopy(state), rng, threads)
    at = tuple(each[split.held_out] for each in positions)
    truth, filled, hidden = table[at], np.where(holes, held.matrix, table), holes.copy()
    filled[at], hidden[at] = held.mean, True
    place = np.zeros(length, int)
    place[groups[0]] = np.arange(len(groups[0]))
    errors = consult(filled, hidden, groups[0])[:, place[at[axis]], at[1 - axis]] - truth
    weights = _weigh(errors, held.monte_carlo_variance)
    if weights is None:
        return posterior, None

    shift = np.zeros(problem.shape, np.float32)
    for lines in groups:
        fills = consult(table, holes, lines)
        np.moveaxis(shift, axis, 0)[lines] = np.tensordot(weights, fills - fills[0], 1)
    before, after = np.mean(np.abs([errors[0], weights @ errors] / np.sqrt(held.variance)).clip(max=4) ** 2, axis=1)
    stretch = np.where(holes, np.float32(np.sqrt(min(after / before, 1))), np.float32(1))
    return replace(posterior, correction=Correction(shift, stretch)), weights


def _latent_means(posterior: FactorPosterior) -> Array:
    width = posterior.right.shape[1] + 1
    plain = replace(posterior, frame=Frame.linear(np.zeros(width), np.ones(width)), scale=Scale.open(width - 1))
    return plain.mean_rows(0, posterior.left.shape[1])


def _weigh(errors: Array, monte_carlo_variance: float) -> Array | None:
    """The posterior mean of the blend given (3, cells) errors; None unless it plainly gains."""
    count = errors.shape[1]
    if count < 30:
        return None
    # A few large errors would otherwise decide alone.
    sizes = np.sqrt(np.mean(np.square(errors, dtype=np.float64), axis=0)) + 1e-300
    tamed = errors * np.minimum(1, np.quantile(sizes, 0.98) / sizes)
    losses = np.einsum("bi,ij,bj->b", _BLENDS, tamed @ tamed.T / count, _BLENDS)
    # The short held-out run is noisier than the fit that it stands for.
    losses = np.maximum(losses - _BLENDS[:, 0] ** 2 * min(monte_carlo_variance, losses[0] / 10), 1e-300)
    gains = np.log(losses[0] / losses)
    chances = np.exp((gains - gains.max()) * count / 2)
    evidence = gains.max() * count / 2 + np.log(chances.mean())
    if gains.max() < _LEAST_GAIN or evidence < 0:
        return None
    return np.asarray(chances @ _BLENDS / chances.sum())
