"""`rankfill.recoverability`: whether the observed cells are enough to pin the matrix down."""

from __future__ import annotations

from dataclasses import dataclass
from math import log, sqrt
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import whole_number
from rankfill.convex.method import MAX_ITERATIONS, method_for, solve
from rankfill.convex.problem import Factors, Problem
from rankfill.convex.programs import Penalized
from rankfill.convex.validation import hold_out, validation_curve
from rankfill.cores import single_blas_thread
from rankfill.data.axis import Axis, shown
from rankfill.data.intake import take_in
from rankfill.data.observations import Observations
from rankfill.data.structure import find_blocks, thin_lines
from rankfill.errors import InputError
from rankfill.phrases import listed

_LONGEST_ROWS = 1500
_MOST_NAMES = 6
_USELESS = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Recoverability:
    """What stands between the observed cells and the whole matrix. `print` it for a summary.

    With n × m the shape, m the longer side, r the rank, and U and V the singular vectors of a
    convex completion. A matrix of rank zero has NaN for its coherences and bounds.
    """

    shape: tuple[int, int]
    """Rows and columns."""
    observed: int
    """The number of observed cells."""
    rank: int
    """As given, or the number of components that stand clear of the held-out error."""
    held_out_error: float
    """The completion's RMSE on held-out cells over the data's root mean square; NaN with no cells
    to spare. Near one, the data are noise or of a higher rank than the cells can reveal."""
    coherence: float
    """μ₀ = max((n/r) max ‖U_i‖², (m/r) max ‖V_j‖²): 1 if all rows and columns count alike."""
    joint_coherence: float
    """μ₁ = √(nm/r) max |UVᵀ|."""
    strong_coherence: float
    """μ = max(μ₁, (n/√r) max |UUᵀ − (r/n) I|, the same for V)."""
    row_counts: Array
    """(rows,) observed cells in each."""
    column_counts: Array
    """(columns,) likewise."""
    thin_rows: Array
    """Labels, or else positions, of the rows with fewer cells than the rank, or none."""
    thin_columns: Array
    """Likewise of the columns."""
    blocks: int
    """Groups of rows and columns that no observed cell ties together. One is what is wanted."""
    row_blocks: Array
    """(rows,) the block of each, from zero; -1 for an empty one."""
    column_blocks: Array
    """(columns,) likewise."""

    @property
    def degrees_of_freedom(self) -> int:
        """r (n + m − r): no method can do with fewer cells."""
        return self.rank * (sum(self.shape) - self.rank)

    @property
    def oversampling(self) -> float:
        """Observed cells for each degree of freedom."""
        return self.observed / self.degrees_of_freedom if self.rank else float("inf")

    @property
    def candes_recht(self) -> float:
        """μ₀ m^(6/5) r log m: enough cells, times an unknown constant, if r ≤ m^(1/5) / μ₀."""
        side = max(self.shape)
        return float(self.coherence * side**1.2 * self.rank * log(side))

    @property
    def candes_tao(self) -> float:
        """The lesser of μ⁴ m r² log²m and μ² m r log⁶m: enough, times an unknown constant."""
        side, weight = max(self.shape), self.strong_coherence**2 * self.rank
        return side * min(weight**2 * log(side) ** 2, weight * log(side) ** 6)

    @property
    def obstacles(self) -> tuple[str, ...]:
        """What stands against recovering every cell. That there is nothing is no proof."""
        found = []
        if self.oversampling < 1:
            found.append("there are fewer observed cells than degrees of freedom")
        if self.held_out_error > _USELESS and self.observed < self.shape[0] * self.shape[1]:
            found.append("held-out cells cannot be predicted, so the rank may be far higher")
        if self.blocks > 1:
            found.append(f"the cells fall into {self.blocks:,} disconnected blocks")
        for noun, lines in (("rows", self.thin_rows), ("columns", self.thin_columns)):
            if len(lines):
                names = listed(map(shown, lines), _MOST_NAMES)
                found.append(f"these {noun} have too few cells: {names}")
        return tuple(found)

    def __repr__(self) -> str:
        lines = [
            ("observed", f"{self.observed:,} cells"),
            ("degrees of freedom", f"{self.degrees_of_freedom:,}"),
            ("oversampling", f"{self.oversampling:.3g} cells for each"),
            (
                "fewest cells",
                f"{self.row_counts.min()} in a row, {self.column_counts.min()} in a column",
            ),
            ("held-out error", f"{self.held_out_error:.2g} of the values' size"),
            ("coherence", f"{self.coherence:.3g} (strong: {self.strong_coherence:.3g})"),
            (
                "Candès-Recht",
                f"C × {self.candes_recht:.3g} cells suffice; constant C unknown",
            ),
            ("Candès-Tao", f"C × {self.candes_tao:.3g} cells suffice; constant C unknown"),
            *(("obstacle", text) for text in self.obstacles or ["none found"]),
        ]
        heading = f"Recovering a {self.shape[0]:,} × {self.shape[1]:,} matrix of rank {self.rank}"
        return "\n".join([heading, *(f"  {name:<20}{text}" for name, text in lines)])


@single_blas_thread()
def recoverability(data: Any, rank: int | None = None) -> Recoverability:
    """Can this matrix be recovered from its observed cells?

    Parameters
    ----------
    data
        As for `fit`. It is neither centred nor scaled.
    rank
        Estimated if left out.

    Returns
    -------
    Recoverability
        Its sample bounds assume cells drawn uniformly at random, and their constants are unknown:
        they show how the need grows, and cannot be compared with a count.

    Examples
    --------
    >>> rf.recoverability(holed).obstacles
    """
    rank = None if rank is None else whole_number("rank", rank, 1)
    cells, layout = take_in(data)
    if rank is not None and rank > min(cells.shape):
        raise InputError(
            f"rank is {rank}, which no matrix of shape {cells.shape} has. Give {min(cells.shape)} "
            "or less."
        )
    factors, rank, error = _complete(cells, rank)
    blocks, (thin_rows, thin_columns) = find_blocks(cells), thin_lines(cells, rank)
    return Recoverability(
        cells.shape,
        cells.count,
        rank,
        error,
        *_coherences(factors.u[:, :rank], factors.v[:, :rank]),
        cells.row_counts,
        cells.column_counts,
        _named(layout.rows, thin_rows),
        _named(layout.columns, thin_columns),
        blocks.count,
        blocks.of_row,
        blocks.of_column,
    )


def _named(axis: Axis, positions: Array) -> Array:
    return positions if axis.labels is None else axis.labels[positions]


def _complete(cells: Observations, rank: int | None) -> tuple[Factors, int, float]:
    """The convex completion at a validated penalty, the rank, and the held-out error."""
    problem = Problem(cells)
    if problem.is_zero:
        return Factors.zero(cells.shape), rank or 0, 0.0
    method = method_for(problem)
    penalty, error = method.top / 2, np.nan
    training, held = hold_out(cells, seed=0)
    if held.count and training.values.any():
        penalties, errors = validation_curve(training, held)
        penalty = min(penalty, problem.scaled(penalties[errors.argmin()]))
        error = float(errors.min() / errors[0]) if errors[0] else np.nan
    factors = solve(method, Penalized(penalty), 1e-3, MAX_ITERATIONS).factors
    while rank is not None and len(factors.s) < rank and penalty > 1e-4 * method.top:
        penalty /= 2
        factors = solve(method, Penalized(penalty), 1e-3, MAX_ITERATIONS).factors
    if rank is None:
        # Independent errors of the held-out size would have singular values up to this edge.
        edge = np.fmin(error, 1.0) * sqrt(cells.density) * sum(map(sqrt, cells.shape))
        clear = cells.density * factors.s > max(edge - penalty, edge / 2)
        rank = max(1, int(np.count_nonzero(clear)))
    return problem.restore(factors), rank, error


def _coherences(u: Array, v: Array) -> tuple[float, float, float]:
    """μ₀, μ₁ and μ. The largest products lie among the longest rows, so only those are formed."""
    rank = u.shape[1]
    if rank == 0:
        return np.nan, np.nan, np.nan
    plain, strong, longest = 0.0, 0.0, []
    for vectors in (u, v):
        leverage = (vectors**2).sum(axis=1)
        rows = vectors[np.argsort(leverage)[-_LONGEST_ROWS:]]
        products = rows @ rows.T
        np.fill_diagonal(products, 0.0)
        deviation = max(np.abs(products).max(), np.abs(leverage - rank / len(vectors)).max())
        plain = max(plain, len(vectors) / rank * leverage.max())
        strong = max(strong, len(vectors) / sqrt(rank) * deviation)
        longest.append(rows)
    joint = sqrt(len(u) * len(v) / rank) * np.abs(longest[0] @ longest[1].T).max()
    return float(plain), float(joint), float(max(strong, joint))
