"""Gibbs sampling of the paper's normal product: z = UVᵀ + unit noise, entries of U, V ~ N(0, c/λ).

The data are in units of the noise γ, where the paper's NND(λ/γ) has rate λ, and c/λ is the factor
variance that matches its expected nuclear norm.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.sampler import THREADED_CELLS
from rankfill.factor.sweep import RELAX
from rankfill.kernels.rows import pack, solve_rows
from rankfill.linalg.sparse import SparseMatrix
from rankfill.mcmc.sampler import Phase, Plan, Statistics
from rankfill.models.priors import Penalty, log_prior
from rankfill.threads import Threads

_DOUBLE = np.dtype(np.float64)


@dataclass
class ProductState:
    left: Array
    """(rows, rank)."""
    right: Array
    penalty: float


@dataclass(frozen=True, eq=False)
class ProductSampler:
    data: LocalBackend
    """In units of the noise."""
    noise: float
    rank: int
    unit_variance: float
    """c."""
    penalty: Penalty
    watched: tuple[Array, Array]

    @property
    def plan(self) -> Plan:
        threaded = self.data.cells.count * self.rank >= 10 * THREADED_CELLS
        return Plan(warmup=100, min_draws=100, max_draws=4000, threaded=threaded, discard=True)

    def start(self, rng: np.random.Generator) -> ProductState:
        size = np.sqrt(np.mean(self.data.values(_DOUBLE) ** 2) / self.rank) + 0.01
        left, right = (np.sqrt(size) * rng.standard_normal((n, self.rank)) for n in self.data.shape)
        fixed = isinstance(self.penalty, float)
        return ProductState(left, right, self.penalty if fixed else self.unit_variance / size)  # type: ignore[arg-type]

    def step(
        self, state: ProductState, rng: np.random.Generator, phase: Phase
    ) -> tuple[ProductState, Statistics]:
        for axis in (0, 1):
            self._draw_side(state, axis, rng, phase.threads)
        self._rebalance(state, rng)
        if not isinstance(self.penalty, float):
            self._draw_penalty(state, rng)
        return state, {"penalty": state.penalty, "noise": self.noise}

    def _draw_side(
        self, state: ProductState, axis: int, rng: np.random.Generator, threads: Threads
    ) -> None:
        own, other = (state.right, state.left) if axis else (state.left, state.right)
        data = (self.data.pattern(axis), self.data.values(_DOUBLE, axis), pack(other))
        precision = np.full((1, self.rank), state.penalty / self.unit_variance)
        normals = rng.standard_normal(own.shape)

        def draw(lines: range) -> None:
            solve_rows(
                *data,
                lines,
                own,
                precision=precision,
                normals=normals[lines.start : lines.stop],
                relax=RELAX,
            )

        threads.map(draw, data[0].blocks)

    def _rebalance(self, state: ProductState, rng: np.random.Generator) -> None:
        """Metropolis on U_k → gU_k, V_k → V_k/g, a move that small noise all but freezes."""
        (height, width), precision = self.data.shape, state.penalty / self.unit_variance
        left, right = (
            precision * np.square(each).sum(axis=0) for each in (state.left, state.right)
        )
        logs = rng.standard_normal(self.rank) * 1.7 / np.sqrt(height + width)
        change = (height - width) * logs - (
            left * np.expm1(2 * logs) + right * np.expm1(-2 * logs)
        ) / 2
        gains = np.exp(logs * (-rng.standard_exponential(self.rank) < change))
        state.left *= gains
        state.right /= gains

    def _draw_penalty(self, state: ProductState, rng: np.random.Generator) -> None:
        """Given the factors; then given them in units of their prior, which moves the product."""
        energy = (np.square(state.left).sum() + np.square(state.right).sum()) / self.unit_variance
        proposal = rng.gamma((state.left.size + state.right.size) / 2) / (energy / 2)
        if self._accepts(state.penalty, proposal, 0.0, rng):
            state.penalty = float(proposal)

        values = self.data.values(_DOUBLE)
        matrix = SparseMatrix(self.data.shape, self.data.by_row, values)
        fitted = values - matrix.minus(state.left, state.right).values
        size = fitted @ fitted
        gain = (fitted @ values) / size + rng.standard_normal() / np.sqrt(size)
        if gain > 0 and self._accepts(state.penalty, state.penalty / gain, -np.log(gain), rng):
            state.penalty /= float(gain)
            state.left *= np.sqrt(gain)
            state.right *= np.sqrt(gain)

    def _accepts(self, old: float, new: float, extra: float, rng: np.random.Generator) -> bool:
        """Metropolis for a proposal that is the likelihood, under an even measure on log λ."""
        assert not isinstance(self.penalty, float)
        ratio = log_prior(self.penalty, new) - log_prior(self.penalty, old) + np.log(new / old)
        return bool(-rng.exponential() < ratio + extra)

    def watch(self, state: ProductState) -> Array:
        rows, cols = self.watched
        return np.asarray(np.einsum("ck,ck->c", state.left[rows], state.right[cols]))

    def keep(self, state: ProductState) -> dict[str, Array]:
        """In the layout of `FactorDraws`, with offsets of zero and unit noise."""
        kept = {}
        for factors, variances, own in (
            ("rows", "row_variances", state.left),
            ("cols", "column_variances", state.right),
        ):
            kept[factors] = np.column_stack([np.zeros(len(own)), own])
            kept[variances] = np.ones(len(own), np.float32)
        return kept
