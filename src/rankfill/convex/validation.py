"""Choosing a penalty by the error on held-out cells, down a warm-started path."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.convex.method import Method, method_for
from rankfill.convex.problem import Problem
from rankfill.convex.programs import Penalized
from rankfill.data.observations import Observations

_HELD_SHARE = 0.1
_MOST_HELD = 200_000
_SMALLEST = 1e-4
"""The path ends once under this share of its start. Only nearly noiseless data gets there."""
_STEADY = 0.02
"""A point is taken once a run of iterations moves the predictions by this share of their error."""
_MOST_RUNS = 40


def hold_out(cells: Observations, seed: int) -> tuple[Observations, Observations]:
    """Cells to fit, and a random tenth to score on, which is none of five or fewer."""
    count = min(round(cells.count * _HELD_SHARE), _MOST_HELD)
    held = np.zeros(cells.count, bool)
    held[np.random.default_rng(seed).choice(cells.count, count, replace=False)] = True
    return cells.select(~held), cells.select(held)


def validation_curve(training: Observations, held: Observations) -> tuple[Array, Array]:
    """Falling penalties and the held-out RMSE at each, as far as that may still improve."""
    problem = Problem(training)
    method = method_for(problem)
    cells, actual = problem.places(held.rows, held.cols), held.values / problem.scale
    penalties, errors, ratio = [method.top], [_rms(actual)], 0.5
    while penalties[-1] > _SMALLEST * method.top and errors[-1] > 0:
        penalties.append(ratio * penalties[-1])
        errors.append(_held_out_error(method, penalties[-1], cells, actual))
        gain = 1 - errors[-1] / min(errors[:-1])
        # At first the fit may be spent on a few wild cells, and a flat curve then means nothing.
        begun = min(errors) < 0.98 * errors[0] or len(errors) > 4
        if begun and gain < 2e-3:
            break
        ratio = 0.3 if gain > 0.2 else 0.5 if gain > 0.04 or problem.suits_dense else 0.7
    return problem.scale * np.array(penalties), problem.scale * np.array(errors)


def _held_out_error(
    method: Method, penalty: float, cells: tuple[Array, Array], actual: Array
) -> float:
    """No certificate is needed here: only the predictions must have stopped moving."""
    method.aim(Penalized(penalty), 1e-2)
    previous = np.full(len(actual), np.inf)
    for _ in range(_MOST_RUNS):
        method.advance()
        errors = method.predict(*cells) - actual
        if method.on_target and _rms(errors - previous) <= _STEADY * _rms(errors):
            break
        previous = errors
    return _rms(errors)


def _rms(values: Array) -> float:
    return float(np.sqrt(values @ values / len(values)))
