"""What the sweep and selection ask of the cells, wherever those are kept."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.factor.priors.mask import MaskFeatures, mask_features, scales
from rankfill.factor.spacing import Spacing
from rankfill.linalg.sparse import Operator
from rankfill.threads import Threads

if TYPE_CHECKING:
    from rankfill.factor.state import State

_LARGE = 500_000
_COARSE_PRECISION = 100

Job = Callable[[], tuple[range, dict[str, Any]]]
"""Gives some lines, and their prior as `solve_rows` takes it."""


@dataclass(frozen=True, eq=False)
class Groups:
    """A labelling of the rows whose groups have effects of their own."""

    codes: Array
    """(rows,) from 0 to count − 1."""
    count: int
    columns: Array
    """(columns,) which latent columns the effects apply to."""


class Sample(NamedTuple):
    """Evenly spread latent cells. Each array is (cells,)."""

    rows: Array
    cols: Array
    residuals: Array
    weights: Array
    """Of the cells' own noise; empty if all are 1."""


class Residuals(Protocol):
    """z less the signal at every cell, under the noise as it stands at each call."""

    def squares(self, axis: int) -> Array:
        """For each line of `axis`, the sum of its squared residuals times their other weights."""

    def classes(self) -> Array:
        """Draw each measured cell's class of tails, and give the count of each class."""

    def scores(self, by_row: Array, by_column: Array, *, flipped: bool) -> Operator:
        """Standardised residuals, clipped, times by_row_i × by_column_j; perhaps of random sign."""


@dataclass(frozen=True, eq=False)
class Backend(ABC):
    """Arrays by column are for the latent columns."""

    cells: Observations
    known_noise: Array
    """(columns,) standard deviations; NaN where they are learned."""
    measured: Array
    """(columns,) false for a probit's latent column, which has no heavy tails."""
    information: Array
    """(columns,) what a cell tells of its signal, as a share of what z itself would."""
    censored: Array = field(default_factory=lambda: np.arange(0), kw_only=True)
    """The indices of the cells that lie under their value."""
    groups: tuple[Groups, ...] = field(default=(), kw_only=True)
    noise_given: bool = field(default=False, kw_only=True)
    min_variance: float = field(default=1e-15, kw_only=True)
    times: tuple[Array | None, Array | None] = field(default=(None, None), kw_only=True)
    """Of the rows and of the latent columns, where known."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @property
    def is_large(self) -> bool:
        """Whether one draw says enough for selection, and a sweep costs more than compiling."""
        return self.cells.count >= _LARGE

    def allows_rounding(self, state: State) -> bool:
        """Rounding to bfloat16 adds 10⁻⁶ of the data's variance, which the noise must dwarf."""
        return self.is_large and bool(np.quantile(state.noise.cols, 0.99) < _COARSE_PRECISION)

    @cached_property
    def counts(self) -> tuple[Array, Array]:
        """The cells of each row, and of each column."""
        return self.cells.row_counts, self.cells.column_counts

    @cached_property
    def spacings(self) -> tuple[Spacing, Spacing]:
        return Spacing.of(self.times[0]), Spacing.of(self.times[1])

    @cached_property
    def mask_features(self) -> tuple[MaskFeatures, MaskFeatures]:
        mask = self.scaled_mask(*(scales(own, own.mean()) for own in self.counts))
        return mask_features(mask, self.counts)

    def drop_mask_features(self) -> None:
        """They take as much memory as 30 stored draws."""
        vars(self).pop("mask_features", None)

    @property
    @abstractmethod
    def column_bins(self) -> Array:
        """(columns,) the bin of one of each column's cells."""

    @property
    @abstractmethod
    def reach(self) -> float:
        """The largest size of a latent value."""

    @abstractmethod
    def draw_factors(
        self, state: State, relax: float, rng: np.random.Generator, threads: Threads
    ) -> None:
        """Draw the rows' factors from their normal conditional, and then the columns'."""

    @abstractmethod
    def residuals(self, state: State, rng: np.random.Generator, threads: Threads) -> Residuals: ...

    @abstractmethod
    def sample(self, state: State, most: int) -> Sample: ...

    @abstractmethod
    def scaled_mask(self, by_row: Array, by_column: Array) -> Operator:
        """by_row_i × by_column_j at each cell."""
