"""`LowRankImputer`: the default model as a scikit-learn transformer."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from rankfill.api.fitting import fit
from rankfill.arrays import Array
from rankfill.checks import whole_number
from rankfill.data.intake import TakenIn, is_frame, read, take_in
from rankfill.data.markers import Markers, find_suspects
from rankfill.data.numbers import is_hole
from rankfill.data.roles import Given
from rankfill.errors import FitWarning, InputError
from rankfill.models.adaptive import Adaptive
from rankfill.phrases import listed
from rankfill.results.fitted import Fitted
from rankfill.results.new_rows import NewRows


class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill missing values from a model of the training rows.

    A row's fill depends on that row alone, and the order of the rows is never used. Numbers alone
    come back as an array. A frame with other columns comes back as a frame, its labels filled;
    groups, dates and free text pass through.

    Parameters
    ----------
    rank, units, bounds, types
        As for `Adaptive`, but every number column is filled, whatever its name.
    missing_values
        A number or text that marks a hole, or several. NaN and None always do. A suspected
        marker only warns here, so that no fold of a search stops; `()` silences that.
    add_indicator
        Whether to append a column of 0 and 1 for each feature that had holes in training.
    keep_empty_features
        Whether to keep a feature with no observed value in training. It has no unit to go by, so
        its holes become 0, with a warning.
    sample_posterior
        Whether `transform` draws each hole afresh, in place of giving its expected value.
    draws
        Iterations for each chain. Left out, the run goes on until it has converged.
    n_jobs
        The most cores to use: one if None, all if −1, all but one if −2.
    random_state
        Seeds `fit`, and the draws of `sample_posterior`.

    Attributes
    ----------
    rank_, noise_, types_
        What was learned, as on a `Fit`.

    Examples
    --------
    >>> imputer = rf.LowRankImputer(add_indicator=True).fit(holed[:50])
    """

    def __init__(
        self,
        *,
        rank: int | None = None,
        units: Literal["auto", "shared", "columns"] = "auto",
        bounds: Any = "auto",
        types: Mapping[Any, Given] | None = None,
        missing_values: Any = np.nan,
        add_indicator: bool = False,
        keep_empty_features: bool = True,
        sample_posterior: bool = False,
        draws: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.rank = rank
        self.units = units
        self.bounds = bounds
        self.types = types
        self.missing_values = missing_values
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.sample_posterior = sample_posterior
        self.draws = draws
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> LowRankImputer:
        """Learn the model.

        Parameters
        ----------
        X
            (rows, features): an array, a masked array, or a pandas or polars frame.
        y
            Ignored.

        Returns
        -------
        LowRankImputer
            The imputer itself.

        Examples
        --------
        >>> rf.LowRankImputer().fit(frame).types_
        """
        model = Adaptive(self.rank, self.units, "none", self.bounds, self.types)
        self._mixed = is_frame(X) and not _is_all_numbers(X, Markers.of(self._markers()))
        data = self._validated(X, reset=True)
        if not self._mixed and hasattr(self, "feature_names_in_"):
            import pandas as pd

            data = pd.DataFrame(data, columns=self.feature_names_in_, copy=False)
        markers = self._markers()
        names = set(getattr(data, "columns", ()))
        cells, layout = take_in(
            data, model.types or {}, missing=markers, quantities=names, ask=False
        )
        if markers is None and (suspects := find_suspects(cells, cells.categorical)):
            found = (
                f"{value:.10g} in column {cells.column_name(at)}"
                for at, values in suspects.items()
                for value in values
            )
            warnings.warn(
                f"A value is repeated far outside its column, and was taken as data: "
                f"{listed(found)}. If it marks a hole, give it as missing_values; if not, give "
                "missing_values=().",
                FitWarning,
                stacklevel=2,
            )

        self._random_state = check_random_state(self.random_state)
        seed, workers = int(self._random_state.randint(2**31)), effective_n_jobs(self.n_jobs or 1)
        taken = TakenIn(replace(cells, times=(None, None)), layout)
        result = fit(taken, model, draws=self.draws, seed=seed, workers=workers, progress=False)
        self._rows = NewRows.of(result)
        self.rank_, self.noise_, self.types_ = result.rank, result.noise, result.types
        holes = self._holes(data)
        self._kept = np.flatnonzero(~holes.all(axis=0) | bool(self.keep_empty_features))
        self._indicated = np.flatnonzero(holes.any(axis=0) & bool(self.add_indicator))
        return self

    def transform(self, X: Any) -> Any:
        """Fill the holes.

        Parameters
        ----------
        X
            (rows, features), as in `fit`. A label that training lacked stays, and informs nothing.

        Returns
        -------
        array or frame
            `X` with expected values and most probable labels, or with draws, and then any
            indicators.

        Examples
        --------
        >>> imputer.transform(holed[50:])
        """
        data, rows = self._conditioned(X)
        if self.sample_posterior:
            (filled,) = rows.drawn(self._random_state.randint(2**31, size=1))
        else:
            filled = rows.completed()
        return self._finished(filled, data, 0.0, self._indicated)

    def interval(self, X: Any, *, level: float = 0.9) -> tuple[Any, Any]:
        """Central intervals for each cell. An observed cell is its own.

        Parameters
        ----------
        X
            As in `transform`.
        level
            The probability that each interval holds.

        Returns
        -------
        lower, upper
            Like the result of `transform`, without indicators. Unordered labels pass through, and
            a feature that was empty in training runs from −∞ to ∞. It follows `set_output`.

        Examples
        --------
        >>> lower, upper = imputer.interval(holed[50:])
        """
        data, rows = self._conditioned(X)
        lower, upper = (
            self._as_configured(self._finished(end, data, unknown, self._indicated[:0]), X)
            for end, unknown in zip(rows.interval(level=level), (-np.inf, np.inf), strict=True)
        )
        return lower, upper

    def sample(self, X: Any, count: int, *, random_state: Any = 0) -> Any:
        """Copies of `X`, the holes of each drawn from the posterior.

        Parameters
        ----------
        X
            As in `transform`.
        count
            How many.
        random_state
            Seeds the draws.

        Returns
        -------
        ndarray or list
            A (count, rows, features) array, or for a frame with labels a list of frames.

        Examples
        --------
        >>> imputer.sample(holed[50:], 5).shape
        (5, 10, 6)
        """
        (data, rows), count = self._conditioned(X), whole_number("count", count, 1)
        picks = check_random_state(random_state).randint(2**31) + np.arange(count)
        copies = [
            self._finished(copy, data, 0.0, self._indicated[:0]) for copy in rows.drawn(picks)
        ]
        return copies if self._mixed else np.stack(copies)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the features that are kept, and then of the indicators.

        Parameters
        ----------
        input_features
            The names of the input; by default those seen in `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> imputer.get_feature_names_out()
        """
        check_is_fitted(self)
        names = super().get_feature_names_out(input_features)
        flags = [f"missingindicator_{name}" for name in names[self._indicated]]
        return np.array([*names[self._kept], *flags], dtype=object)

    def _markers(self) -> Any:
        given = self.missing_values
        return None if is_hole(given) else given

    def _validated(self, X: Any, *, reset: bool) -> Any:
        """A frame with labels as it is, and anything else as a float array."""
        if self._mixed and not is_frame(X):
            raise InputError("The imputer was fitted on a frame with labels. Give it a frame.")
        try:
            if self._mixed:
                return validate_data(self, X, reset=reset, skip_check_array=True)
            if np.ma.isMaskedArray(X):
                X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
            floats = [np.float64, np.float32]
            return validate_data(self, X, reset=reset, dtype=floats, ensure_all_finite="allow-nan")
        except ValueError as error:
            raise InputError(str(error)) from error

    def _conditioned(self, X: Any) -> tuple[Any, Fitted]:
        check_is_fitted(self)
        data = self._validated(X, reset=False)
        return data, self._rows.fit(data, Fitted)

    def _holes(self, data: Any) -> Array:
        """(rows, features) bool."""
        reader = read(data, Markers.of(self._markers()))
        return np.column_stack([reader.column(at).holes for at in range(data.shape[1])])

    def _finished(self, result: Any, data: Any, unknown: float, indicated: Array) -> Any:
        """With `unknown` where nothing can be said, the kept features, and these indicators."""
        flags = self._holes(data)[:, indicated] if len(indicated) else np.empty((len(data), 0))
        if not self._mixed:
            if self._rows.empty.any():
                result = np.where(np.isnan(result), unknown, result)
            if len(indicated) or len(self._kept) < result.shape[1]:
                result = np.hstack([result[:, self._kept], flags])
            return result.astype(data.dtype, copy=False)

        roles, names = self._rows.schema.roles, self.get_feature_names_out()[len(self._kept) :]
        modelled = [at for at in range(data.shape[1]) if at not in roles or roles[at].is_modelled]
        empty = [result.columns[at] for at in np.compress(self._rows.empty, modelled)]
        added = dict(zip(names, flags.T.astype(np.float64), strict=False))
        if hasattr(result, "iloc"):
            return result.fillna(dict.fromkeys(empty, unknown)).iloc[:, self._kept].assign(**added)
        result = result.with_columns(result[name].fill_null(unknown) for name in empty)
        return result[:, self._kept.tolist()].with_columns(**added)

    def _as_configured(self, result: Any, X: Any) -> Any:
        """What `set_output` does for `transform`."""
        own = getattr(self, "_sklearn_output_config", {})
        wanted = own.get("transform", get_config()["transform_output"])
        names = list(self.get_feature_names_out()[: len(self._kept)])
        if wanted == "default" or type(result).__module__.startswith(wanted):
            return result
        if wanted == "polars":
            import polars as pl

            return pl.DataFrame(result, schema=names, orient=None if self._mixed else "row")
        import pandas as pd

        index = X.index if isinstance(X, pd.DataFrame) else None
        return result.to_pandas() if self._mixed else pd.DataFrame(result, index, names)


def _is_all_numbers(frame: Any, markers: Markers) -> bool:
    reader = read(frame, markers)
    return all(
        dtype in ("floats", "integers")
        or (dtype == "objects" and not markers and reader.column(at).numbers is not None)
        for at, dtype in enumerate(reader.table.dtypes)
    )
