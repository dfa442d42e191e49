"""`Fit`: what every model returns, and what can be done with it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rankfill import report
from rankfill.api.arviz import data_tree
from rankfill.api.pooling import Pooled, pool_analyses
from rankfill.checks import checked_path, whole_number
from rankfill.errors import InputError
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.results.fitted import Fitted
from rankfill.results.new_rows import NewRows


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Fitted):
    """A fitted matrix. `print` it for a summary.

    In every method `rows` and `cols` are paired, with NumPy broadcasting. They are labels on an
    axis that has labels, and positions from 0, never negative, on one that has none. An unknown or
    duplicated label raises, but `unseen="prior"` answers for an unknown one from the prior.
    `of="value"` asks about what would have been observed, which at an observed cell is the
    observation; `of="signal"` leaves the noise out.

    Asked for by cell, a column of labels answers with positions among `levels(column)`. A nominal
    cell has draws and probabilities, and all else about it is NaN. Tables such as that of `top` are
    polars frames for polars data, and else pandas frames.

    Examples
    --------
    >>> fit.predict([3, 4], ["b", "c"])  # two cells
    >>> fit.predict(np.array([3, 4])[:, None], ["b", "c"])  # four cells
    >>> fit.interval("a new row", "b", unseen="prior")
    """

    def with_rows(self, data: Any, *, row_features: Any = None) -> Fit:
        """New rows under what was learned, with no refit. Each is answered from its own cells.

        Parameters
        ----------
        data
            Anything that `rankfill.fit` takes, or one row as a mapping, a Series or a 1-D array.
            Columns go by label where there are labels, and one that is left out is all holes.
        row_features
            Those of the new rows, if the fit had any; for one row, also a mapping or a Series.
            Left out, they are taken at their mean.

        Returns
        -------
        Fit
            Of the new rows alone. A category's level that the fit has not seen stays, and informs
            nothing. Detection limits are not carried over.

        Examples
        --------
        >>> fit.with_rows({"a": 1.2, "arm": "drug"}).completed()
        """
        return self._new_rows.fit(data, Fit, row_features)

    def pool(
        self, analysis: Callable[[Any], Any], count: int = 20, *, df: float | None = None
    ) -> Pooled:
        """Run an analysis on each of several imputations, and pool them by Rubin's rules.

        Parameters
        ----------
        analysis
            From a completed copy to a statsmodels result, or to a pair of estimates and their
            variances or covariance matrix.
        count
            The number of imputations.
        df
            As for `rankfill.pool`.

        Returns
        -------
        Pooled

        Examples
        --------
        >>> fit.pool(lambda copy: smf.ols("a ~ b + arm", copy).fit()).table
        """
        if not callable(analysis):
            raise InputError(
                "analysis must be a function of one completed copy. For analyses that have been "
                "run already, use rf.pool."
            )
        copies = self.imputations(whole_number("count", count, 2))
        return pool_analyses([analysis(copy) for copy in copies], df)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `rankfill.load` reads. It holds the data, and no pickle.

        Share it only with those who may see the observed data, the labels and the columns that pass
        through. A frame with arbitrary Python objects in it cannot be saved.

        Parameters
        ----------
        path
            The file, which is replaced only once the new one is whole.

        Examples
        --------
        >>> fit.save("table.rankfill")
        """
        from rankfill.api.storage import FORMAT

        settings = replace(self.task.settings, workers=None, checkpoint=None, progress=False)
        portable = replace(self, task=replace(self.task, settings=settings))
        FORMAT.write(checked_path("path", path), portable)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page on what was filled and how far to trust it.

        Parameters
        ----------
        path
            The file. Writing it takes about as long as the fit did.

        Examples
        --------
        >>> fit.report("report.html")
        """
        task = replace(self.task, observations=self.observations.in_memory())
        report.write_report(replace(self, task=task), path)

    def to_arviz(self, rows: Any = None, cols: Any = None) -> Any:
        """The draws for ArviZ, which the extra `arviz` installs.

        Parameters
        ----------
        rows, cols
            The cells whose signal is exported; by default 200 seeded ones.

        Returns
        -------
        xarray.DataTree
            Its `posterior` holds `watched`, the draws that convergence was judged on, and the
            trace, thinned to match. `predictions` has the signal at those cells, and `sample_stats`
            the sampler's own statistics.

        Examples
        --------
        >>> import arviz_stats
        >>> arviz_stats.summary(fit.to_arviz())
        """
        if rows is None and cols is None:
            rows, cols = watched_cells(self.observations, self.task.settings.seed)
        else:
            rows, cols = (positions.ravel() for positions in self._positions(rows, cols, "raise"))
        return data_tree(self.inference, self._draws(rows, cols, "signal"), rows, cols, self.layout)

    @cached_property
    def _new_rows(self) -> NewRows:
        return NewRows.of(self)

    def _repr_html_(self) -> str:
        return report.summary_html(self)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote.

    Parameters
    ----------
    path
        The file. One that is truncated, damaged, foreign or newer raises `InputError`.

    Returns
    -------
    Fit
        It gives the same answers, in the same kind of container.

    Examples
    --------
    >>> fit.save("table.rankfill")
    >>> rf.load("table.rankfill").completed()
    """
    from rankfill.api.storage import FORMAT

    fit = FORMAT.read(checked_path("path", path))
    if not isinstance(fit, Fit):
        raise InputError(f"{path} is not a {FORMAT.kind}. {FORMAT.mend}")
    return fit
