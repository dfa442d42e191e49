"""`LowRankImputer`: the default model as a scikit-learn transformer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from rankfill.api.fitting import fit
from rankfill.arrays import Array
from rankfill.checks import share, whole_number
from rankfill.data.intake import observe
from rankfill.data.observations import Observations
from rankfill.errors import InputError
from rankfill.factor.posterior import FactorPosterior
from rankfill.models.adaptive import Adaptive
from rankfill.models.adaptive.bounds import Bounds

_CHUNK_CELLS = 2**17


class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill missing values (NaN) from a low-rank model of the training rows.

    A row's fill depends on that row alone, and the order of the rows is never used. A column with
    no observed value in training is kept, and its holes become 0.

    Parameters
    ----------
    rank, units, bounds
        As for `Adaptive`.
    draws
        Iterations for each chain. Left out, the run goes on until it has converged.
    n_jobs
        The most cores that `fit` uses: one if None, all if −1.
    random_state
        Seeds `fit`.

    Attributes
    ----------
    rank_, noise_
        What was learned, as on a `Fit`.
    """

    def __init__(
        self,
        *,
        rank: int | None = None,
        units: Literal["auto", "shared", "columns"] = "auto",
        bounds: Bounds = "auto",
        draws: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.rank = rank
        self.units = units
        self.bounds = bounds
        self.draws = draws
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> LowRankImputer:
        """Learn the model from (rows, columns) `X`. `y` is ignored."""
        model = Adaptive(self.rank, self.units, "none", self.bounds)
        cells = observe(self._validated(X, reset=True))
        if hasattr(self, "feature_names_in_"):
            cells = replace(cells, column_labels=tuple(self.feature_names_in_))
        seed = int(check_random_state(self.random_state).randint(2**31))
        workers = None if self.n_jobs is not None and self.n_jobs < 0 else self.n_jobs or 1
        result = fit(cells, model, draws=self.draws, seed=seed, workers=workers, progress=False)
        posterior = result.inference.estimate
        assert isinstance(posterior, FactorPosterior)
        self.model_ = posterior.new_rows()
        self.rank_, self.noise_ = result.rank, result.noise
        return self

    def transform(self, X: Any) -> Array:
        """`X` with each hole replaced by its expected value."""
        return self._filled(self._checked(X), lambda law, rows, cols: law.mean(rows, cols))

    def interval(self, X: Any, *, level: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper ends of central intervals for each cell; an observed cell is its own."""
        table, level = self._checked(X), share("level", level, 0.9)
        shares = np.array([1 - level, 1 + level]) / 2
        lower, upper = self._filled(
            np.stack([table, table]), lambda law, *cells: law.quantile(*cells, shares, "value")
        )
        return lower, upper

    def sample(self, X: Any, count: int, *, random_state: Any = 0) -> Array:
        """(count, rows, columns) copies of `X`, the holes of each drawn from the posterior."""
        table, count = self._checked(X), whole_number("count", count, 1)
        picks = check_random_state(random_state).randint(2**31) + np.arange(count)
        return self._filled(
            np.stack([table] * count), lambda law, *cells: law.sample(*cells, "value", picks)
        )

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._validated(X, reset=False)

    def _validated(self, X: Any, *, reset: bool) -> Array:
        """A copy, as a float array."""
        options = {"dtype": [np.float64, np.float32], "order": "C", "copy": True}
        try:
            return np.asarray(
                validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", **options)
            )
        except ValueError as error:
            raise InputError(str(error)) from error

    def _filled(self, tables: Array, answer: Callable[..., Array]) -> Array:
        """Fill (..., rows, columns) copies of one table in place, some rows at a time."""
        step = max(1, _CHUNK_CELLS // tables.shape[-1])
        for start in range(0, tables.shape[-2], step):
            part = tables[..., start : start + step, :]
            first = part[(0,) * (part.ndim - 2)]
            rows, cols = np.divmod(np.flatnonzero(np.isnan(first)), first.shape[1])
            if len(rows):
                part[..., rows, cols] = np.nan_to_num(
                    answer(self.model_.condition(Observations.from_dense(first)), rows, cols)
                )
        return tables
