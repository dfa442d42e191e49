"""The factors of the sparse method: sweeping, measuring, widening and narrowing them."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array
from rankfill.convex.problem import Factors
from rankfill.data import memory
from rankfill.kernels import simd
from rankfill.kernels.relax import WORK_ROWS, relax_rows
from rankfill.linalg.factors import (
    largest_singular_value,
    orthonormal,
    product_at,
    product_svd,
    singular_basis,
)
from rankfill.linalg.sparse import SparseMatrix, padded

_BLOCK = 16
_SPARE = 4
_END_GAME = 1e-4


class Workspace:
    """X = u·diag(s)·vᵀ after `measure`, and balanced factors A·Bᵀ from `prepare` until then.

    Along component k the objective has slope penalty − `pulls`[k] and curvature `stiffness`[k]. One
    whose Newton step ends at zero or below is spare.
    """

    def __init__(self, data: SparseMatrix, rng: np.random.Generator) -> None:
        self._rng = rng
        self._by_column, self._order = data.pattern.transposed(data.shape[1])
        self._target = data
        self._values: tuple[Array, Array] | None = None
        self._u, self._v = np.zeros((data.shape[0], 0)), np.zeros((data.shape[1], 0))
        self._s = self._pulls = self._stiffness = np.zeros(0)
        self.nuclear = self.misfit = self.overlap = self.spectral = 0.0
        """‖X‖*, ‖E‖², ⟨E, X⟩, and ‖E·v‖₂, which is a lower bound on ‖E‖₂."""

    @property
    def width(self) -> int:
        return len(self._s)

    def retarget(self, values: Array) -> None:
        """Fit these (cells,) values from now on."""
        self._target, self._values = self._target.with_values(values), None

    def residual(self) -> SparseMatrix:
        return self._target.minus(self._u * self._s, self._v)

    def predict(self, rows: Array, cols: Array) -> Array:
        return product_at(self._u, self._v * self._s.astype(self._v.dtype), rows, cols)

    def factors(self, penalty: float, tol: float) -> Factors:
        """X in double precision, without the spare components that are too small to matter."""
        live = (self._newton(penalty) > 0) | (self._s * self._stiffness > tol * penalty / 2)
        if not live.any():
            return Factors.zero(self._target.shape)
        left, right = self._u[:, live] * self._s[live], self._v[:, live].astype(np.float64)
        return Factors(*product_svd(left, right))

    def compliance(self, penalty: float) -> float:
        """A lower estimate of −d‖X‖*/d penalty."""
        live = self._newton(penalty) > 0
        live[0] = True
        return float((1 / self._stiffness[live]).sum())

    def unrest(self, penalty: float) -> float:
        """How far ‖E·v‖₂ is, relatively, from the penalty that it equals at the optimum."""
        return abs(self.spectral / penalty - 1)

    def is_crowded(self, penalty: float) -> bool:
        """Whether X may need more components than it has."""
        spare = int(np.count_nonzero(self._newton(penalty) <= 0))
        return spare < max(2, self.width // 16) and self.width < self._target.shape[1]

    def prepare(self, penalty: float, tol: float, dtype: type, hint: Array | None) -> None:
        """Form A and B for sweeps under `penalty`. `hint` is the residual's leading direction."""
        wanted = self._newton(penalty)
        live = int(np.count_nonzero(wanted > 0))
        extra = self._shortfall(live) if self.is_crowded(penalty) else 0
        if hint is not None and np.linalg.norm(hint @ self._v) < 0.7 * np.linalg.norm(hint):
            extra = max(extra, 1)
        room = simd.padded(live + live // 6 + _SPARE, dtype)
        if room < self.width:
            keep = np.sort(np.argsort(-wanted * self._stiffness)[:room])
            self._u, self._v, self._s = self._u[:, keep], self._v[:, keep], self._s[keep]
            self._pulls, self._stiffness, wanted = (
                part[keep] for part in (self._pulls, self._stiffness, wanted)
            )
        # Sweeps change a weak component by a factor near one, so those that must grow get their
        # Newton step. Shrinking waits for the end game: too large a component costs the gap little.
        weak = self._s * self._stiffness < penalty / 2
        unrest = self.unrest(penalty)
        doomed = (wanted <= 0) & (self._pulls < (1 - 5 * unrest) * penalty)
        moved = weak & ((wanted > self._s) | doomed | (unrest < _END_GAME))
        self._s = np.maximum(np.where(moved, wanted, self._s), 1e-3 * tol * penalty)
        if extra and self.width < self._target.shape[1]:
            self._widen(penalty, extra, hint)
        roots = np.sqrt(self._s).astype(self._u.dtype)
        self._left, self._right = padded(self._u * roots, dtype), padded(self._v * roots, dtype)
        self._scratch = simd.aligned_zeros((WORK_ROWS, self._left.shape[1]), dtype)
        if self._values is None or self._values[0].dtype != dtype:
            values: Array = self._target.values.astype(dtype, copy=False)
            self._values = (values, values[self._order])

    def sweep(self, penalty: float, stride: float) -> float:
        """Update A and then B. Returns the step's squared length in the objective's metric."""
        return self._pass(0, self._left, self._right, penalty, stride) + self._pass(
            1, self._right, self._left, penalty, stride
        )

    def measure(self) -> None:
        """Turn A and B back into singular vectors, and take the figures of the class docstring."""
        width, dtype = self.width, self._left.dtype
        left, right = self._left[:, :width], self._right[:, :width]
        to_u, self._s, to_v = singular_basis(left, right)
        self._s = np.maximum(self._s, 1e-15)
        self._u, self._v = left @ to_u.astype(dtype), right @ to_v.astype(dtype)
        np.multiply(self._u, self._s.astype(dtype), out=left)
        right[:] = self._v
        pulls = simd.aligned_zeros(self._left.shape, dtype)
        stiffness = np.zeros((1, pulls.shape[1]), dtype)
        self.misfit = self._pass(0, self._left, self._right, 0.0, 0.0, pulls, stiffness)
        pulls = pulls[:, :width]
        self._pulls = np.einsum("ik,ik->k", self._u, pulls).astype(np.float64)
        self._stiffness = np.clip(stiffness[0, :width] / self._s**2, 1e-9, 1.0)
        self.nuclear, self.overlap = float(self._s.sum()), float(self._s @ self._pulls)
        self.spectral = largest_singular_value(pulls)

    def _shortfall(self, live: int) -> int:
        """How many components to add, judging by how fast the present ones weaken."""
        if live < self.width or not live:
            return max(self.width // 5, _BLOCK // 2)
        strengths = self._s * self._stiffness
        middle, last = strengths[self.width // 2 :].mean(), strengths[-_SPARE:].mean()
        return int(self.width * np.clip(1.5 * last / max(middle - last, 1e-30), 0.5, 2.0)) + 1

    def _newton(self, penalty: float) -> Array:
        return np.asarray(self._s + (self._pulls - penalty) / self._stiffness)

    def _pass(
        self, axis: int, own: Array, other: Array, ridge: float, stride: float, *outputs: Array
    ) -> float:
        assert self._values is not None
        pattern = self._by_column if axis else self._target.pattern
        cells = (pattern.starts, pattern.others, self._values[axis])
        pulls, stiffness = outputs or (self._scratch, self._scratch)
        return relax_rows(*cells, own, other, ridge, stride, self._scratch, pulls, stiffness)

    def _widen(self, penalty: float, extra: int, hint: Array | None) -> None:
        """Add the leading directions of the residual outside X, by a short power iteration."""
        height, side = self._target.shape
        width = min(simd.padded(self.width + extra, np.float32), side)
        memory.require(48 * (height + side) * width, f"a solution of rank above {self.width:,}")
        residual = self.residual()
        u, v = self._u.astype(np.float64), self._v.astype(np.float64)
        right = self._rng.standard_normal((side, width - self.width))
        if hint is not None:
            right[:, 0] = hint
        for _ in range(2):
            right = orthonormal(right - v @ (v.T @ right))
            left = residual.times(right)
            left = orthonormal(left - u @ (u.T @ left))
            right = residual.times(left, transposed=True)
        left, pulls, right = product_svd(left, right - v @ (v.T @ right))
        stiffness = np.einsum("ik,ik->k", left**2, self._mask().times(right**2)).clip(1e-9, 1.0)
        sizes = np.maximum(pulls - penalty, min(0.05, self.unrest(penalty)) * penalty) / stiffness
        self._u, self._v = np.hstack([u, left]), np.hstack([v, right])
        self._s = np.concatenate([self._s, sizes])

    def _mask(self) -> SparseMatrix:
        return self._target.with_values(np.ones_like(self._target.values))
