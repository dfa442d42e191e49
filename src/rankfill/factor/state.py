"""All that moves in a sweep."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.noise import Noise
from rankfill.factor.priors.normal import NormalPrior
from rankfill.factor.specification import Specification
from rankfill.threads import Threads

if TYPE_CHECKING:
    from rankfill.factor.backends.local import LocalBackend
    from rankfill.factor.selection.empirical_bayes import Averages
    from rankfill.factor.selection.history import History

T = TypeVar("T")


class Term(Protocol):
    """An additive part of the signal: values[index[i], j] at row i and column j."""

    values: Array
    """(lines, columns)."""

    @property
    def index(self) -> Array | None:
        """(rows,), or None if each row has a line of its own."""

    def subtract(self, data: LocalBackend, cells: Array) -> None:
        """Take the term from a (cells,) array, in place."""

    def update(
        self, state: State, data: LocalBackend, rng: np.random.Generator, threads: Threads
    ) -> None:
        """Draw the term and its parameters, and keep the state's residuals up to date."""


@dataclass
class Side:
    """The rows, or the columns."""

    factors: Array
    """(lines, 1 + rank): each line's offset, then its factors."""
    prior: NormalPrior

    def transform(self, matrix: Array) -> None:
        """Replace (offset, factors) by (offset, factors, 1)·matrix, in the prior's means too."""
        cast = matrix.astype(self.factors.dtype)
        self.factors = self.factors @ cast[:-1]
        self.factors += cast[-1]
        self.prior.transform(matrix)


@dataclass
class State:
    spec: Specification
    encoding: Encoding
    rows: Side
    cols: Side
    noise: Noise
    residuals: Array
    """(cells,) z less the signal. Empty, like the tails' weights, where cells are in shards."""
    latent: Array | None = None
    """(cells,) z, if any of it is drawn."""
    terms: list[Term] = field(default_factory=list)
    sweeps: int = 0
    dither: Array | float = 0.0
    """Standard noise for the watched cells."""
    quantised: int | None = None
    """The axis whose stored draws take a byte a number."""
    search: History | None = None
    """What selection remembers, until it ends."""
    averages: Averages | None = None
    """The variances that empirical Bayes is averaging."""

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.rows, self.cols

    @property
    def rank(self) -> int:
        return int(self.rows.factors.shape[1] - 1)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.rows.factors.dtype

    def term(self, kind: type[T]) -> T | None:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def signal(self, rows: Array, cols: Array) -> Array:
        """(cells,) the signal at paired positions."""
        left, right = self.rows.factors[rows], self.cols.factors[cols]
        signal: Array = left[:, 0] + right[:, 0] + np.einsum("ck,ck->c", left[:, 1:], right[:, 1:])
        for term in self.terms:
            signal += term.values[rows if term.index is None else term.index[rows], cols]
        return signal
