"""All that moves in a sweep. An ingredient that is switched off is None."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rankfill.arrays import Array


@dataclass
class Exposure:
    """The regression of one side's factors on which cells it has."""

    slopes: Array
    """(features, 1 + rank)."""
    ridge: Array
    """(features,) each slope's prior precision, relative to its factor's."""


@dataclass
class Side:
    """The rows, or the columns."""

    factors: Array
    """(lines, 1 + rank): each line's offset, then its factors."""
    centre: Array
    """(1 + rank,) prior means."""
    precision: Array
    """(1 + rank,) prior precisions. Those of the columns' factors stay 1, which fixes the scale."""
    weights: Array
    """(lines,) multipliers of the prior precision, which make the prior a Student t."""
    floor: Array
    """(2,) rates of the Gamma priors on the precision of the offsets, and of each factor."""
    shape: float = np.inf
    """Of the Gamma prior on the weights."""
    rho: Array | None = None
    """(1 + rank,) correlations between neighbours, on an ordered axis."""
    exposure: Exposure | None = None
    held: bool = False
    """Whether ρ, the precisions and the weights have been fixed; see `holding`."""

    @classmethod
    def flat(cls, lines: int) -> Side:
        """Zero offsets and no factors."""
        ones = np.ones(lines, np.float32)
        return cls(np.zeros((lines, 1), np.float32), np.zeros(1), np.ones(1), ones, np.ones(2) / 99)


@dataclass
class Noise:
    """Precision_ij = rows_i × cols_j × cells_ij, for the noise or for the field's innovations."""

    rows: Array
    """(rows,) float64, with prior mean 1."""
    cols: Array
    """(columns,) float64, with prior mean `level`."""
    level: float
    floor: float
    """The rate of the level's Gamma prior."""
    shapes: tuple[float, float] = (np.inf, np.inf)
    """Of the Gamma priors on `rows` and `cols`: the larger, the more alike they are."""
    least: float = 1e-15
    """Added to every squared residual, so that ties and exact data leave precisions bounded."""
    shares: Array | None = None
    """The share of cells in each class of `tails.VARIANCES`."""
    cells: Array | None = None
    held: bool = False
    """Whether `rows`, `cols` and `level` have been fixed; see `holding`."""
    cells_held: bool = False

    @classmethod
    def even(cls, shape: tuple[int, int], variance: float) -> Noise:
        level = 1 / variance
        return cls(np.ones(shape[0]), np.full(shape[1], level), level, variance / 100)


@dataclass
class Field:
    """What varies smoothly along the ordered axes without being shared between lines."""

    values: Array
    """(rows, columns)."""
    lags: tuple[tuple[int, int], ...]
    slopes: Array
    """(lags,) the weight of the cell that many rows up and columns to the left."""
    noise: Noise
    edge: float = 1.0
    """Multiplies the precision of innovations whose lags reach outside the matrix."""


@dataclass
class Scouting:
    """What the reviews remember."""

    variances: list[float] = field(default_factory=list)
    """The typical noise variance after each sweep."""
    stalls: int = 0
    calm: int = 0
    """Sweeps since the structure last changed."""
    totals: list[Array] = field(default_factory=list)
    """Over those sweeps, the sums of the variances that will be held."""
    field_dropped: bool = False
    drifters: list[int] = field(default_factory=list)
    """The lines that have been given a factor of their own."""


@dataclass
class State:
    rows: Side
    cols: Side
    noise: Noise
    residuals: Array
    """(cells,) value less signal, in the order of the rows."""
    values: Array | None = None
    """(cells,) the values with censored ones drawn."""
    field: Field | None = None
    sweeps: int = 0
    scouting: Scouting | None = None

    @property
    def holds_variances(self) -> bool:
        return (
            self.noise.held
            or self.field is not None
            or (self.rank > 0 and (self.rows.held or self.cols.held))
        )

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.rows, self.cols

    @property
    def noises(self) -> list[Noise]:
        return [self.noise] if self.field is None else [self.noise, self.field.noise]

    @property
    def rank(self) -> int:
        return int(self.rows.factors.shape[1] - 1)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.rows.factors.dtype

    def signal(self, rows: Array, cols: Array) -> Array:
        """(cells,) the signal at paired positions."""
        left, right = self.rows.factors[rows], self.cols.factors[cols]
        signal: Array = left[:, 0] + right[:, 0] + np.einsum("ck,ck->c", left[:, 1:], right[:, 1:])
        return signal if self.field is None else signal + self.field.values[rows, cols]

    def signal_matrix(self) -> Array:
        left, right = self.rows.factors, self.cols.factors
        signal: Array = left[:, 1:] @ right[:, 1:].T + left[:, :1] + right[:, 0]
        return signal if self.field is None else signal + self.field.values
