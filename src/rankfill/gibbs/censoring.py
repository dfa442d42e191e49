"""Detection limits: a censored cell's value is drawn from the normal's tail beyond its limit."""

import numpy as np

from rankfill.estimates.truncation import normal_below
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State


def update(state: State, problem: Problem, rng: np.random.Generator) -> None:
    assert state.values is not None
    at, noise = problem.censored, state.noise
    rows, cols = problem.cells.rows[at], problem.cells.cols[at]
    precision = noise.rows[rows] * noise.cols[cols] * (1 if noise.cells is None else noise.cells[at])
    signal = state.values[at] - state.residuals[at]
    # A frame may reverse a column, which turns its limit into a lower one.
    scale = np.sign(problem.frame.span[cols]) / np.sqrt(precision)
    room = (problem.values(state.dtype)[at] - signal) / scale
    state.residuals[at] = scale * normal_below(room, 1 - rng.random(len(at)))
    state.values[at] = signal + state.residuals[at]
