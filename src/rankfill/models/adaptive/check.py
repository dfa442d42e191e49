"""A last look at held-out cells, which corrects the holes' fills and widths where they are off."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.estimates.factors import Correction, FactorPosterior
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.models.adaptive import blend, trial
from rankfill.threads import Threads

_FEWEST_CELLS = 300
_UNSEEN_TAIL = 1.15
"""Widens censored cells where the observed ones are plainly not normal with one variance."""
_DISSENT = 0.25
"""The share of a blend's squared move that is added to a cell's variance."""


@dataclass(frozen=True, eq=False)
class Checked:
    posterior: FactorPosterior
    weights: Array | None = None
    """Of model, neighbours and forest, if they are blended."""
    stretch: float = 1.0


def checked(
    posterior: FactorPosterior,
    problem: Problem,
    state: State,
    rng: np.random.Generator,
    threads: Threads,
) -> Checked:
    cells = problem.cells
    if len(problem.censored):
        return _widened_under_limits(posterior, problem, state)
    blending = blend.is_eligible(problem)
    # Variances that were sampled to the end, or given, need no second opinion.
    stretching = state.holds_variances and problem.noise is None
    usable = problem.affords_grid and cells.count >= _FEWEST_CELLS
    holes = problem.holes() & (cells.column_counts > 0) if usable else np.zeros(0, bool)
    if not (holes.any() and (blending or stretching)):
        return Checked(posterior)

    groups = blend.groups(problem, rng)
    lines = cells.cols if blend.long_axis(problem) else cells.rows
    splits = trial.Split.folds(np.flatnonzero(np.isin(lines, groups[0])), problem, rng)
    folds = [_fold(problem, state, split, groups[:1] * blending, rng, threads) for split in splits]
    errors, moves, variances, replicate_scores = (
        np.concatenate(each, axis=-1) for each in zip(*folds, strict=True)
    )
    weights = blend.weigh(errors, moves, float(variances[1].mean())) if moves.any() else None
    moved = np.zeros(len(errors)) if weights is None else weights[1:] @ moves
    stretch = 1.0
    if stretching or weights is not None:
        scores = np.abs(errors + moved) / np.sqrt(variances[0] + _DISSENT * moved**2)
        stretch = _stretch(scores, replicate_scores)
    if weights is None and stretch == 1:
        return Checked(posterior)

    means, spreads = posterior.latent_matrices()
    shift = np.zeros(problem.shape, np.float32)
    if weights is not None:
        shift[:] = np.tensordot(
            weights[1:], blend.proposals(problem, means, spreads, groups, rng, threads), 1
        )
    # Scattered cells say little about long gaps, so narrowing fades where holes are less certain.
    usual = np.quantile(np.sqrt(variances[0]), 0.9)
    reach = 1 if stretch > 1 else np.minimum(1, usual / spreads) ** 2
    stretches = (1 + (stretch - 1) * reach) * np.sqrt(1 + _DISSENT * (shift / spreads) ** 2)
    correction = Correction(shift, np.where(holes, stretches, 1).astype(np.float32))
    return Checked(replace(posterior, correction=correction), weights, stretch)


def _fold(
    problem: Problem,
    state: State,
    split: trial.Split,
    lines: list[Array],
    rng: np.random.Generator,
    threads: Threads,
) -> tuple[Array, Array, Array, Array]:
    """The held-out cells' errors, the experts' (2, cells) moves among `lines` if any, the
    (2, cells) predictive and Monte Carlo variances, and the replicates' scores."""
    held = trial.resume(problem, split, copy.deepcopy(state), rng, threads)
    errors = held.mean - problem.values(state.dtype)[split.held_out]
    moves = np.zeros((2, len(errors)))
    if lines and np.mean(errors**2) > blend.EXPERTS_BEST**2:
        at = (problem.cells.rows[split.held_out], problem.cells.cols[split.held_out])
        moves = blend.proposals(held.training, *held.matrices, lines, rng, threads)[:, *at]
    variances = np.stack([held.variance, held.monte_carlo_variance])
    return errors, moves, variances, held.replicate_scores


def _widened_under_limits(posterior: FactorPosterior, problem: Problem, state: State) -> Checked:
    """No held-out cell can show the shape of a tail that was never seen, so allow for it."""
    if not problem.affords_grid or (problem.frame.is_linear and not state.holds_variances):
        return Checked(posterior)
    stretch = np.ones(problem.shape, np.float32)
    stretch.ravel()[problem.places[problem.censored]] = _UNSEEN_TAIL
    return Checked(replace(posterior, correction=Correction(np.zeros_like(stretch), stretch)))


def _stretch(scores: Array, replicate_scores: Array) -> float:
    """By how much the held-out cells' scores exceed those of the model's own replicates.

    Their 90% points are compared, and a standard error of the difference is forgiven.
    """
    excess = np.log(np.quantile(scores, 0.9) / np.quantile(replicate_scores, 0.9) + 1e-12)
    forgiven = max(abs(excess) - 1.1 / np.sqrt(len(scores)), 0) * np.sign(excess)
    return float(np.exp(np.clip(forgiven, -0.7, 1.1)))
