"""What `Fit` asks of a model's result.

Everything is in the data's units and by position. `rows` and `cols` are paired (cells,) integer
arrays, in which -1 stands for a row or column that the fit never saw, predicted from the prior. A
cell about which nothing can be said is NaN. `Fit` does the labels, the chunking of large requests
and the rule that an observed value is its own interval.

An estimate is a frozen dataclass of arrays, numbers, text, None, and tuples, dicts and dataclasses
of those. It is saved field by field, so its fields are part of the file format.
"""

from typing import Literal, Protocol, TypeAlias, runtime_checkable

from rankfill.arrays import Array

Target: TypeAlias = Literal["value", "signal"]


class Estimate(Protocol):
    """A point estimate of the signal."""

    def mean(self, rows: Array, cols: Array) -> Array:
        """(cells,) the expected signal."""

    def mean_rows(self, start: int, stop: int) -> Array:
        """(stop - start, columns) the same for whole rows, which matrix products do faster."""


@runtime_checkable
class Posterior(Estimate, Protocol):
    """An estimate with its uncertainty. A cell's answer never depends on the others asked for."""

    @property
    def draw_shape(self) -> tuple[int, int]:
        """The number of chains, and of stored draws in each."""

    def expected(self, rows: Array, cols: Array) -> Array:
        """(cells,) expected values. They differ from `mean` where a cell is under a limit."""

    def std(self, rows: Array, cols: Array, of: Target) -> Array:
        """(cells,) standard deviations."""

    def quantile(self, rows: Array, cols: Array, shares: Array, of: Target) -> Array:
        """(len(shares), cells) quantiles. An interval is a pair of them."""

    def sample(self, rows: Array, cols: Array, of: Target, picks: Array) -> Array:
        """(len(picks), cells) joint draws; `picks` index the stored draws, chain after chain.

        A pick past the last draw starts again from the first, with fresh noise. Noise is a fixed
        function of the cell and the pick (`kernels.noise`), so repeated and chunked calls agree.
        """


@runtime_checkable
class TypedPosterior(Posterior, Protocol):
    """The posterior of a model with column types.

    A nominal cell has draws of its value and probabilities. All else about it is NaN.
    """

    def probabilities(self, rows: Array, column: int) -> Array:
        """(len(rows), levels) for a binary, ordinal or nominal column."""
