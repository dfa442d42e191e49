"""Samplers and a model with known answers and no compiled code, for testing what surrounds them."""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rankfill.data.column_types import ColumnType, ColumnTypes
from rankfill.errors import InputError
from rankfill.kernels.noise import cell_uniforms
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Plan
from rankfill.models.base import Inference


@dataclass
class Point:
    x: np.ndarray
    steps: int = 0


@dataclass(frozen=True)
class Autoregression:
    """x ← ρ·x + √(1 - ρ²)·ε in every cell, which leaves the standard normal invariant."""

    plan: Plan = field(default_factory=lambda: Plan(warmup=20, min_draws=40, max_draws=4000))
    rho: float = 0.5
    shape: tuple = (40,)
    offset: float = 0.0
    pause: float = 0.0
    spy: Callable | None = None

    def start(self, rng):
        return Point(self.offset + rng.standard_normal(self.shape))

    def starts(self, rngs):
        return [self.start(rng) for rng in rngs]

    def merge(self, states):
        return True

    def step(self, state, rng, phase):
        if self.spy:
            self.spy(phase)
        if self.pause:
            time.sleep(self.pause)
        state.x *= self.rho
        state.x += np.sqrt(1 - self.rho**2) * rng.standard_normal(self.shape)
        state.steps += 1
        return state, {"first": state.x[..., 0], "at": phase.iteration, "settled": state.steps >= 7}

    def watch(self, state):
        return state.x

    def keep(self, state):
        return {"x": state.x, "steps": np.array(state.steps)}


@dataclass(frozen=True, eq=False)
class OffsetDraws:
    """Draws of y = a_i + b_j + noise. The last row and column are the prior's, for position -1."""

    row_offsets: np.ndarray
    column_offsets: np.ndarray
    noise: float
    censored: object = None

    @property
    def draw_shape(self):
        return self.row_offsets.shape[:2]

    def mean(self, rows, cols):
        return self.row_offsets.mean((0, 1))[rows] + self.column_offsets.mean((0, 1))[cols]

    def mean_rows(self, start, stop):
        columns = np.arange(self.column_offsets.shape[2] - 1)
        return self.mean(np.arange(start, stop)[:, None], columns)

    def std(self, rows, cols, of):
        return self.sample(rows, cols, of, slice(None)).std(axis=0)

    def expected(self, rows, cols):
        limits = np.full((self.row_offsets.shape[2], self.column_offsets.shape[2]), np.inf)
        if self.censored is not None:
            limits[self.censored.rows, self.censored.cols] = self.censored.limits
        return np.minimum(self.mean(rows, cols), limits[rows, cols])

    def quantile(self, rows, cols, shares, of):
        return np.quantile(
            self.sample(rows, cols, of, np.arange(np.prod(self.draw_shape))), shares, axis=0
        )

    def sample(self, rows, cols, of, picks):
        signal = (self.row_offsets[..., rows] + self.column_offsets[..., cols]).reshape(
            -1, len(rows)
        )
        if of == "value":
            for cell, (row, col) in enumerate(zip(rows, cols, strict=True)):
                rng = np.random.default_rng([row + 1, col + 1])
                signal[:, cell] += self.noise * rng.standard_normal(len(signal))
        return signal[picks]


@dataclass(frozen=True)
class OffsetSampler:
    """Gibbs for a_i ~ N(0, 1) and flat b_j; a column without cells has b_j ~ N(0, 1)."""

    cells: object
    noise: float
    watched: tuple
    pause: float
    spy: Callable | None
    plan = Plan(warmup=10, min_draws=150, max_draws=2000)

    def start(self, rng):
        return [np.zeros(size + 1) for size in self.cells.shape]

    def step(self, state, rng, phase):
        if self.spy:
            self.spy(phase)
        if self.pause:
            time.sleep(self.pause)
        lines = (self.cells.rows, self.cells.cols)
        for own in (1, 0):
            size, rest = len(state[own]), self.cells.values - state[1 - own][lines[1 - own]]
            counts = np.bincount(lines[own], minlength=size)
            precision = counts / self.noise**2 + ((counts == 0) | (own == 0))
            mean = np.bincount(lines[own], rest, size) / self.noise**2 / precision
            state[own] = mean + rng.standard_normal(size) / np.sqrt(precision)
        return state, {"noise": self.noise, "acceptance": 1.0}

    def watch(self, state):
        return state[0][self.watched[0]] + state[1][self.watched[1]]

    def keep(self, state):
        return {"rows": state[0], "columns": state[1]}


@dataclass(frozen=True)
class Offsets:
    """A model of row and column offsets. It refuses a matrix that holds `poison`."""

    units: str = "shared"
    pause: float = 0.0
    poison: float | None = None
    spy: Callable | None = None

    def infer(self, task):
        cells = task.observations
        if self.poison is not None and self.poison in cells.values:
            raise InputError("poisoned")
        noise = 1.0 if task.noise is None else float(np.mean(task.noise))
        watched = watched_cells(cells, task.settings.seed)
        sampler = OffsetSampler(cells, noise, watched, self.pause, self.spy)
        run = run_chains(sampler, task.settings)
        estimate = OffsetDraws(run.draws["rows"], run.draws["columns"], noise, task.censored)
        return Inference(
            estimate,
            rank=0,
            noise=noise,
            spectrum=np.empty(0),
            trace=run.trace,
            diagnostics=run.diagnostics,
            findings={"units": self.units},
            warnings=run.warnings,
        )


@dataclass(frozen=True, eq=False)
class MarginalDraws:
    """Every cell follows the observed values of its column."""

    columns: tuple
    types: ColumnTypes
    draw_shape = (2, 10)

    def _each(self, cols, statistic):
        answers = np.array([statistic(values) for values in self.columns])
        answers[[self.types[at].kind == "nominal" for at in range(len(self.columns))]] = np.nan
        return answers[cols].T

    def mean(self, rows, cols):
        return self._each(cols, np.mean)

    expected = mean

    def mean_rows(self, start, stop):
        return np.tile(self.mean(None, np.arange(len(self.columns))), (stop - start, 1))

    def std(self, rows, cols, of):
        return self._each(cols, np.std)

    def quantile(self, rows, cols, shares, of):
        return self._each(cols, lambda values: np.quantile(values, shares, method="inverted_cdf"))

    def sample(self, rows, cols, of, picks):
        draws = cell_uniforms(0, rows, cols, picks)
        for at, values in enumerate(self.columns):
            draws[:, cols == at] = values[(draws[:, cols == at] * len(values)).astype(int)]
        return draws

    def new_rows(self):
        return self

    def condition(self, cells):
        return self

    def probabilities(self, rows, column):
        shares = np.mean(self.columns[column][:, None] == self.types[column].levels, axis=0)
        return np.tile(shares, (len(rows), 1))


@dataclass(frozen=True)
class Marginals:
    """A model with column types, in which no column informs another."""

    types: dict | None = None

    def infer(self, task):
        cells, found = task.observations, []
        columns = tuple(cells.values[cells.cols == at] for at in range(cells.shape[1]))
        for at, values in enumerate(columns):
            declared, levels = cells.declared.get(at), tuple(np.unique(values).tolist())
            kind = declared.kind if declared else "binary" if len(levels) == 2 else "continuous"
            if declared and declared.labels:
                found.append(ColumnType(kind, tuple(np.arange(1.0 * declared.labels)), True))
            elif kind in ("binary", "ordinal", "nominal"):
                found.append(ColumnType(kind, levels, bounds=(levels[0], levels[-1])))
            else:
                found.append(ColumnType(kind, bounds=(0 if levels[0] >= 0 else -np.inf, np.inf)))
        types = ColumnTypes(tuple(found), np.arange(len(found)))
        noise = np.array([values.std() for values in columns])
        return Inference(MarginalDraws(columns, types), 0, noise, np.empty(0), types=types)


@dataclass(frozen=True)
class Killer:
    """A spy that kills the first worker process to get some way into sampling, and no other."""

    grave: Path
    caller: int

    def while_sampling(self, phase):
        if os.getpid() != self.caller and (phase.stage, phase.iteration) == ("sample", 25):
            try:
                self.grave.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def offset_table(shape=(30, 8), observed=0.8, seed=0):
    """A matrix from the `Offsets` model with holes, and the same without them."""
    rng = np.random.default_rng(seed)
    whole = rng.normal(size=(shape[0], 1)) + 3 * rng.normal(size=shape[1]) + rng.normal(size=shape)
    return np.where(rng.random(shape) < observed, whole, np.nan), whole
